// The flight recorder. It is always on, and records the events and decisions of both state
// machines, the supervisor and the engine's scheduler, so that `varve replay` can run a failure
// again. Recordings hold no text and no token ids.
//
// Start with recording.h, which has the format. Recorder owns the newest segments in memory and the
// task that writes the files. read.cpp, replay.h, summary.h and timeline.h work on a recording
// afterwards.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "engine/protocol/server_options.h"
#include "server/recorder/recording.h"
#include "server/recorder/recording_folder.h"
#include "server/recorder/segment_ring.h"
#include "server/recorder/slowdown.h"

namespace varve::recorder {

inline constexpr size_t kFlightsKept = 8;
inline constexpr size_t kIncidentsKept = 16;
inline constexpr Duration kFlushDelay = 250ms;

struct Sizes {
  size_t segment = 256 << 10;  // of text; compressing it holds up the server for a moment
  size_t kept = 4 * kMiB;      // compressed
  size_t appended = 8 * kMiB;  // of text, before the flight file is written anew
};

// What the recorder sees of the engine besides the supervisor's events.
struct EngineView {
  std::span<std::byte> shared;  // the progress block and the journal
  std::function<ChildEvidence()> evidence;
};

// It mirrors the newest segments in a "flight file" that outlasts the server, and copies them to an
// incident file when the engine fails or slows down. A disk that fails or hangs costs the files and
// nothing else.
class Recorder {
 public:
  // With no state folder, it records in memory only.
  Recorder(Runtime& runtime, Header header, const ServerOptions& options, Sizes sizes = {});
  ~Recorder();

  // Starts the task that writes the files.
  Status start(EngineView engine);
  // `state` is the one after `event`. Neither waits nor touches a file.
  void record(const supervisor::Event& event, const std::vector<supervisor::Decision>& decisions,
              const supervisor::State& state);
  // Writes what is pending, and ends that task.
  void close();

  // As a file has it, with the evidence of this moment.
  std::string contents();
  const Header& header() const { return header_; }
  const RecordingFolder& incidents() const { return incidents_; }

 private:
  // The recording up to an incident, so that it is the last in its file.
  struct PendingIncident {
    Evidence evidence;
    int64_t unix_time_ms = 0;
    std::string contents;
  };

  void append(std::string_view lines);
  Reading take_reading(Instant time, size_t operations) const;
  void note_reading(Instant time);
  Evidence take_evidence(Instant time, std::string_view kind, std::string message) const;
  void note_incident(Instant time, std::string_view kind, std::string message);
  std::string header_and_segments();

  void write_until_closed();
  void write_incident(const PendingIncident& incident);
  Status update_flight_file();

  Runtime& runtime_;
  Header header_;
  int64_t port_;
  Sizes sizes_;
  EngineView engine_;
  wire::Journal journal_;
  SegmentRing segments_;
  SlowdownDetector slowdowns_;
  Instant next_reading_;
  std::deque<MemoryReading> last_ram_;  // of the present engine's time
  bool was_silent_ = false;

  bool on_disk_;
  RecordingFolder flights_;
  RecordingFolder incidents_;
  std::string flight_path_;
  std::unique_ptr<File> flight_;  // null if it has to be written anew
  uint64_t flight_bytes_ = 0;
  size_t appended_ = 0;  // since then
  std::string unwritten_;
  std::deque<PendingIncident> pending_incidents_;
  int64_t last_incident_ms_ = 0;
  Instant retry_at_;

  std::unique_ptr<Monitor> monitor_;
  bool pending_ = false;
  bool closed_ = false;
  std::unique_ptr<Task> writer_;
};

}  // namespace varve::recorder
