// One simulation in this very process, where a debugger can follow it.
#pragma once

#include <string>

#include "engine/protocol/command_line.h"
#include "sim/search/search.h"

namespace varve::sim {

struct DebugFlags {
  std::string stop_at;  // seconds, or a part of a line of the log
  std::string events;   // the file that gets every event
  std::string diff;     // such a file of another run

  void add_to(CommandLine& line);
  bool is_asked_for() const { return !stop_at.empty() || !events.empty() || !diff.empty(); }
};

// Returns the exit status.
Result<int> debug_run(const Trial& trial, const DebugFlags& flags,
                      const std::function<void(const LogLine&)>& on_log);

}  // namespace varve::sim

// Does nothing, and is called where a run stops: `break varve_stop`.
extern "C" void varve_stop();
