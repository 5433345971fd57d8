// One simulated run, and the place to start reading sim/. simulate() builds a machine
// (sim/runtime/, sim/device/), starts the production server on it behind the fault wrappers
// (service.h), runs the scenario's clients against that (workload.h), and hands the History of what
// was observed to the checkers (sim/checkers/). A Run owns all that is left afterwards.
#pragma once

#include <array>
#include <functional>

#include "sim/checkers/checkers.h"
#include "sim/run/models.h"

namespace varve::sim {

// From this moment on, what is left to chance follows another seed.
struct Branch {
  Duration at{};
  uint64_t seed = 0;
};

// Describes the machine as it is now: the engine's progress, memory, and what all are waiting for.
using StateDump = std::function<std::string()>;

struct Hooks {
  // Called often, from outside any task. A loop that makes no seam call stops it.
  std::function<void()> heartbeat;
  // Gets the log as it is written, and a line for each fault that fires.
  std::function<void(const LogLine&)> on_log;
  // Taking them changes nothing in the run.
  bool keeps_samples = false;
  std::optional<Branch> branch;
  // Gets each event that enters the digest.
  std::function<void(Duration when, std::string_view event, uint64_t value)> on_event;
  // Gets, before anything runs, a function that it may call from the other hooks.
  std::function<void(StateDump)> on_start;
  // Called once, at `alarm_at`.
  std::function<void()> on_alarm;
  Duration alarm_at{};
  // Drops the text of every log line. Only `expect.log` may notice.
  bool blanks_log = false;
};

// The machine from one moment until the next sample.
struct Sample {
  Duration when{};
  std::optional<wire::Progress> progress;  // if an engine lives
  std::string streams;
  uint64_t device_bytes = 0;
  uint64_t ram_bytes = 0;
  uint64_t others_vram_bytes = 0;  // beyond the profile's figures
  uint64_t others_ram_bytes = 0;
};

// A failure or a slowdown of which a server has saved a file.
struct SavedIncident {
  std::string kind;
  Duration when{};
};

struct Run {
  History history;
  Reference reference;
  std::vector<Violation> violations;
  std::vector<Sample> samples;
  std::vector<std::string> recordings;  // one for each server
  std::vector<SavedIncident> incidents;
  uint64_t digest = 0;
  Duration virtual_time{};
  std::array<int64_t, faults::kKinds> occasions{};  // while faults could fire
};

// Runs the production server and engine through `scenario`, and checks what they did. The result
// depends on the scenario and the seed alone. An error means that the scenario is at fault.
Result<Run> simulate(const Scenario& scenario, uint64_t seed, Models& models,
                     const Hooks& hooks = {});

}  // namespace varve::sim
