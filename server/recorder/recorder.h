#pragma once

#include <memory>
#include <string>

#include "engine/options/server_options.h"
#include "server/recorder/recording.h"
#include "server/recorder/shelf.h"

namespace varve::recorder {

inline constexpr size_t kSegmentBytes = 2 * kMiB;
inline constexpr size_t kFlightsKept = 8;
inline constexpr size_t kIncidentsKept = 16;
inline constexpr Duration kFlushDelay = 250ms;

// The flight recorder. It holds the last two segments, mirrors them in a file that outlasts the
// server, and copies them to an incident file when the engine fails. A disk that fails costs the
// files and nothing else.
class Recorder {
 public:
  // With no state folder, it records in memory only.
  Recorder(Runtime& runtime, Header header, const ServerOptions& options,
           size_t segment_bytes = kSegmentBytes);
  ~Recorder();

  // Starts the task that writes the files.
  Status start();
  // `state` is the one after `event`. Neither waits nor touches a file.
  void record(const supervisor::Event& event, const std::vector<supervisor::Decision>& decisions,
              const supervisor::State& state);
  // Writes what is pending.
  void flush();

  std::string contents() const;

 private:
  void flush_until_closed();
  Status update_flight_file();
  Status write_incident(supervisor::FailureKind kind);

  Runtime& runtime_;
  Header header_;
  int64_t port_;
  size_t segment_bytes_;
  std::string previous_;
  std::string current_;

  bool on_disk_;
  Shelf flights_;
  Shelf incidents_;
  std::string flight_path_;
  std::unique_ptr<File> flight_;  // null if it has to be written anew
  uint64_t flight_bytes_ = 0;
  size_t current_written_ = 0;
  std::optional<supervisor::FailureKind> pending_incident_;
  Instant retry_at_;

  std::unique_ptr<Monitor> monitor_;
  bool pending_ = false;
  bool closed_ = false;
  std::unique_ptr<Task> writer_;
};

}  // namespace varve::recorder
