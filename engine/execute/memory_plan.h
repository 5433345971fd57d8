#pragma once

#include <cstdint>
#include <string>

#include "engine/execute/assembly.h"
#include "engine/experts/plan.h"
#include "engine/protocol/engine_options.h"

namespace varve {

// What the engine will allocate, decided before it allocates anything.
struct MemoryPlan {
  Layout layout;
  Footprint footprint;
  experts::ExpertPlan experts;
  int32_t pages = 0;
  int32_t graphs = 0;  // how many may exist at once
  uint64_t budget_bytes = 0;

  bool streams_kv() const { return layout.resident_tokens > 0; }
  // Of one page, in pinned RAM and on the device.
  uint64_t streamed_page_bytes() const { return streams_kv() ? footprint.sparse_page : 0; }
  uint64_t device_page_bytes() const { return footprint.page - streamed_page_bytes(); }
  uint64_t kv_bytes() const { return device_page_bytes() * pages + footprint.kv_window; }
  // An allowance: the driver does not say what a graph takes.
  uint64_t graph_bytes() const { return footprint.shape.layers * uint64_t{128 << 10}; }
  // Those that commit a step's drafts, and that draft.
  int32_t small_graphs() const {
    const Capacity& capacity = layout.capacity;
    if (graphs == 0 || !footprint.shape.recurrent || capacity.decode_rows == capacity.slots)
      return 0;
    return graphs + (footprint.shape.drafts ? capacity.slots : 0);
  }
  uint64_t small_graph_bytes() const { return graph_bytes() / 8; }
  uint64_t state_bytes() const { return footprint.slot_state * layout.capacity.slots; }
  uint64_t device_bytes() const {
    return footprint.weights + footprint.workspace + state_bytes() + kv_bytes() +
           graph_bytes() * graphs + small_graph_bytes() * small_graphs() + experts.device_bytes();
  }
};

// How much of a device's memory the engine may take.
uint64_t device_budget(const EngineOptions& options, const DeviceInfo& device,
                       const gguf::ModelFile& file, MemoryReading reading);

// Fits the options into the budget. It gives up cached experts and pages beyond one context first,
// then graphs, then chunk size, then slots; out_of_memory, with the figures, if that is not enough.
// `unsupported` if the device cannot run one of the model's operations.
Result<MemoryPlan> plan_memory(const EngineOptions& options, const DeviceInfo& device,
                               const gguf::ModelFile& file, uint64_t budget_bytes,
                               MemoryReading ram, LayerRange held = {});

// After the plan's streamed KV could not be pinned: first one context only, and then none.
void stream_less(const MemoryPlan& plan, EngineOptions& options);

// "weights 8100 MiB, KV 4096 MiB for 32768 tokens, ..."
std::string to_string(const MemoryPlan& plan);

}  // namespace varve
