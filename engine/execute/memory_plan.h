#pragma once

#include <cstdint>
#include <string>

#include "engine/execute/assembly.h"
#include "engine/experts/plan.h"
#include "engine/options/engine_options.h"

namespace varve {

// What the engine will allocate, decided before it allocates anything.
struct MemoryPlan {
  Layout layout;
  Footprint footprint;
  experts::ExpertPlan experts;
  int32_t pages = 0;
  int32_t graphs = 0;  // how many may exist at once
  uint64_t budget_bytes = 0;

  // An allowance: the driver does not say what a graph takes.
  uint64_t graph_bytes() const { return footprint.shape.layers * uint64_t{128 << 10}; }
  uint64_t state_bytes() const { return footprint.slot_state * layout.capacity.slots; }
  uint64_t device_bytes() const {
    return footprint.weights + footprint.workspace + state_bytes() + footprint.page * pages +
           graph_bytes() * graphs + experts.device_bytes();
  }
};

// How much of a device's memory the engine may take.
uint64_t device_budget(const EngineOptions& options, const DeviceInfo& device,
                       const gguf::ModelFile& file, MemoryReading reading);

// Fits the options into the budget. It gives up cached experts and pages beyond one context first,
// then graphs, then chunk size, then slots; out_of_memory, with the figures, if that is not enough.
Result<MemoryPlan> plan_memory(const EngineOptions& options, const DeviceInfo& device,
                               const gguf::ModelFile& file, uint64_t budget_bytes,
                               MemoryReading ram);

// "weights 8100 MiB, KV 4096 MiB for 32768 tokens, ..."
std::string to_string(const MemoryPlan& plan);

}  // namespace varve
