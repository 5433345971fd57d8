#pragma once

#include <functional>
#include <string>

#include "engine/seam/runtime.h"
#include "sim/run/simulation.h"

// A drill runs a scenario in earnest: real processes, sockets and devices, with the simulator's
// clients and the same wrappers for faults.
namespace varve::sim {

// What the processes of one drill share.
struct DrillPlace {
  std::string folder;  // holds the scenario, and a note from each engine for each fault and line
  Instant started;
  uint64_t seed = 0;

  std::string scenario_path() const { return folder + "/scenario.json"; }
  std::string notes_path() const { return folder + "/notes"; }
};

// Follows the engine's usual arguments, and is followed by the fields of the DrillPlace.
inline constexpr std::string_view kDrillArgument = "--drill";

// An error for a fault that only a simulated machine can have.
Status check_for_drill(const Scenario& scenario);

// The lines of the notes.
std::string note_of_firing(const Firing& firing);
std::string note_of_log(Duration when, const LogRecord& record);
// Adds their firings and log lines.
void read_notes(FileSystem& files, const DrillPlace& place, History& history);

// The server and the clients, as tasks of `runtime`. `terminate` sends this process SIGTERM.
Result<Run> run_drill(Runtime& runtime, const DrillPlace& place, Run run,
                      const std::function<void()>& terminate);

}  // namespace varve::sim
