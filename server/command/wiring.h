// What main.cpp hands to the server's commands, which may use neither the engine nor the simulator.
#pragma once

#include <string>
#include <vector>

#include "engine/protocol/options.h"
#include "engine/protocol/planning.h"
#include "engine/seam/hardware/host.h"
#include "engine/seam/hardware/survey.h"

namespace varve {

struct Wiring {
  Planner (*planner_for)(std::vector<FoundDevice> devices, MemoryReading ram);
  PackAdvice (*advise_pack)(const EngineOptions& options, const FoundDevice& device,
                            MemoryReading ram);
  // Runs the program on the machine that --device means, and returns its exit status.
  Result<int> (*run_on_host)(Runtime& runtime, const DeviceChoice& device,
                             const HostProgram& program);
  // Has the last word on the options that the flags and the config file have set.
  void (*adjust_options)(Runtime& runtime, Options& options);
};

}  // namespace varve
