#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "server/supervisor/state.h"

// A recording is JSON, one object a line: a header, then segments. A segment is a snapshot of the
// supervisor's state and the events that followed it, each with the decisions that it caused.
namespace varve::recorder {

inline constexpr int32_t kFormatVersion = 1;

using Facts = std::map<std::string, std::string>;

struct Header {
  std::string varve;  // its version
  int64_t unix_time_ms = 0;
  Facts options;  // without keys, names and paths
  Facts model;    // its architecture, and the numbers that its file holds under that name
  std::string device;
  MemoryReading memory;
};

struct Step {
  supervisor::Event event;
  std::vector<supervisor::Decision> decisions;  // without log lines
};

struct Segment {
  supervisor::State state;
  std::vector<Step> steps;
};

struct Recording {
  Header header;
  std::vector<Segment> segments;
  std::string damage;  // if not empty, where and why reading stopped before the end
};

std::string to_line(const Header& header);
std::string to_line(const supervisor::State& state);
std::string to_line(const supervisor::Event& event,
                    const std::vector<supervisor::Decision>& decisions);

// As much as can be read. An error if that is not even a header and a snapshot.
Result<Recording> read_recording(std::string_view text);

// As JSON without messages and log lines, so that two builds that word things differently agree.
std::string gist(const supervisor::Event& event);
std::string gist(const std::vector<supervisor::Decision>& decisions);
std::string gist(const supervisor::State& state);

}  // namespace varve::recorder
