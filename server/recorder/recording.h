#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/protocol/gauges.h"
#include "engine/protocol/journal.h"
#include "engine/protocol/notes.h"
#include "server/supervisor/state.h"

// A recording is JSON, one object a line, and as a rule gzipped: a header, then segments. A segment
// is a snapshot of the supervisor's state and the events that followed it, each with the decisions
// that it caused. Between them lie the engine's journal, readings and evidence.
namespace varve::recorder {

inline constexpr int32_t kFormatVersion = 1;
inline constexpr size_t kMostTextBytes = 256 * kMiB;

using Facts = std::map<std::string, std::string>;

struct Header {
  std::string varve;  // its version
  int64_t unix_time_ms = 0;
  Facts options;  // without keys, names and paths
  Facts model;    // its architecture, the numbers that its file holds under that name, its size
  std::string device;
  MemoryReading memory;  // when the server started
  Facts system;
};

struct Entry {
  supervisor::Event event;
  std::vector<supervisor::Decision> decisions;  // without log lines
};

struct Segment {
  supervisor::State state;
  std::vector<Entry> steps;
};

// Taken once a second while there is work.
struct Reading {
  Instant time;
  MemoryReading ram;
  wire::Gauges gauges;
  std::vector<wire::StreamState> streams;
  Pressure pressure;
};

// A dead engine's RAM is free before the server learns of the death, so an incident's figure is the
// least of this many last readings.
inline constexpr size_t kReadingsBeforeAnIncident = 8;

inline constexpr std::string_view kSlowdown = "slowdown";
// An engine with work that completes nothing, and that the watchdog has not yet ended.
inline constexpr std::string_view kSilence = "silence";

// Taken at an incident, and when the recording is asked for.
struct Evidence {
  std::string kind;  // a FailureKind, kSlowdown, kSilence or "request"
  std::string message;
  Reading reading;
  ChildEvidence engine;
};

struct TimedNote {
  Instant time;  // of the server's last event before it
  wire::Note note;
};

struct Recording {
  Header header;
  std::vector<Segment> segments;
  std::vector<Reading> readings;
  std::vector<Evidence> evidence;
  std::vector<TimedNote> notes;
  std::string engine_lines;  // its scheduler's, which only the engine's code can read
  std::string damage;        // if not empty, where and why reading stopped before the end

  // Of the first event and of the last.
  Instant start;
  Instant end;
};

std::string to_line(const Header& header);
std::string to_line(const supervisor::State& state);
std::string to_line(const supervisor::Event& event,
                    const std::vector<supervisor::Decision>& decisions);
std::string to_line(const Reading& reading);
std::string to_line(const Evidence& evidence);

// As much as can be read. An error if that is not even a header and a snapshot.
Result<Recording> read_recording(std::string_view bytes);

// As JSON without messages and log lines, so that two builds that word things differently agree.
std::string gist(const supervisor::Event& event);
std::string gist(const std::vector<supervisor::Decision>& decisions);

// In sentences: what tasks and streams waited for, the memory, and the OOM killer's count.
std::string describe(const Evidence& evidence);

}  // namespace varve::recorder
