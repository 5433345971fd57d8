#include "engine/execute/memory_plan.h"

#include <algorithm>

#include "engine/memory/ledger.h"

namespace varve {
namespace {

constexpr int32_t kMostGraphs = 16;
constexpr int32_t kSmallestChunk = 32;

uint64_t minus_or_zero(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

ops::KvType kv_type_named(std::string_view name) {
  if (name == "fp32") return ops::KvType::f32;
  return name == "int8" ? ops::KvType::int8 : ops::KvType::f16;
}

Capacity capacity_for(const EngineOptions& options, const DeviceInfo& device, int32_t slots) {
  const int64_t chunk = options.prefill > 0 ? options.prefill : (device.is_cpu ? 256 : 2048);
  return {.slots = slots,
          .context = static_cast<int32_t>(options.max_context),
          .prefill_rows = static_cast<int32_t>(std::min(chunk, options.max_context)),
          .decode_rows = slots,
          .output_rows = slots};
}

// False if there is nothing left to give up.
bool give_way(MemoryPlan& plan) {
  Capacity& capacity = plan.layout.capacity;
  if (plan.graphs > 0) {
    plan.graphs = 0;
  } else if (capacity.prefill_rows > kSmallestChunk) {
    capacity.prefill_rows = std::max(capacity.prefill_rows / 2, kSmallestChunk);
  } else if (capacity.slots > 1) {
    --capacity.slots;
  } else {
    return false;
  }
  return true;
}

Error does_not_fit(const MemoryPlan& plan, const DeviceInfo& device) {
  const uint64_t fixed_bytes = plan.device_bytes() - plan.footprint.page * plan.pages;
  const uint64_t tokens =
      minus_or_zero(plan.budget_bytes, fixed_bytes) / plan.footprint.page * plan.layout.page_tokens;
  return make_error(
      ErrorCode::out_of_memory, "the model needs {} on {} ({}), and {} can be used; {}",
      mib_text(plan.device_bytes()), device.name, to_string(plan), mib_text(plan.budget_bytes),
      tokens > 0 ? fmt::format("--max-context {} would fit", tokens) : "try a smaller model");
}

}  // namespace

uint64_t device_budget(const EngineOptions& options, const DeviceInfo& device,
                       const gguf::ModelFile& file, MemoryReading reading) {
  if (device.is_cpu) {
    // Mapped weights count as available, but decoding crawls unless they stay in RAM.
    uint64_t weight_bytes = 0;
    for (const auto& [name, tensor] : file.tensors) weight_bytes += tensor.bytes;
    const uint64_t usable = reading.available_bytes / 8 * 7;
    return std::max(minus_or_zero(usable, weight_bytes), usable / 4);
  }
  const uint64_t usable = minus_or_zero(reading.available_bytes, options.vram_reserve_mib * kMiB);
  return options.vram_limit_mib > 0 ? std::min(usable, options.vram_limit_mib * kMiB) : usable;
}

Result<MemoryPlan> plan_memory(const EngineOptions& options, const DeviceInfo& device,
                               const gguf::ModelFile& file, uint64_t budget_bytes) {
  MemoryPlan plan;
  plan.budget_bytes = budget_bytes;
  plan.layout = {.capacity = capacity_for(options, device, static_cast<int32_t>(options.parallel)),
                 .kv_type = kv_type_named(options.kv),
                 .page_tokens = options.max_context <= 2048 ? 16 : 64,
                 .weights_in_place = device.is_cpu};
  plan.pages = plan.layout.pages_per_slot();
  plan.graphs = options.graphs ? std::min(plan.layout.capacity.decode_rows, kMostGraphs) : 0;
  while (true) {
    VARVE_ASSIGN(plan.footprint, Assembly::measure(file, plan.layout));
    if (plan.device_bytes() <= budget_bytes) break;
    if (!give_way(plan)) return does_not_fit(plan, device);
  }

  const int64_t all_pages = int64_t{plan.pages} * plan.layout.capacity.slots;
  const int64_t wanted_pages =
      options.kv_tokens > 0 ? options.kv_tokens / plan.layout.page_tokens : all_pages;
  const auto spare_pages =
      static_cast<int64_t>((budget_bytes - plan.device_bytes()) / plan.footprint.page);
  plan.pages = static_cast<int32_t>(
      std::clamp<int64_t>(wanted_pages, plan.pages, std::min(all_pages, plan.pages + spare_pages)));
  return plan;
}

std::string to_string(const MemoryPlan& plan) {
  const Footprint& footprint = plan.footprint;
  std::string text =
      plan.layout.weights_in_place ? "" : fmt::format("weights {}, ", mib_text(footprint.weights));
  text += fmt::format("KV {} for {} tokens, ", mib_text(footprint.page * plan.pages),
                      int64_t{plan.pages} * plan.layout.page_tokens);
  if (footprint.slot_state > 0) text += fmt::format("state {}, ", mib_text(plan.state_bytes()));
  return text + fmt::format("workspace {} for chunks of {} tokens and {} requests",
                            mib_text(footprint.workspace), plan.layout.capacity.prefill_rows,
                            plan.layout.capacity.slots);
}

}  // namespace varve
