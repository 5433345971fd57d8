#include "engine/planner.h"

#include <algorithm>

#include "engine/execute/split_plan.h"
#include "engine/experts/pack_advice.h"
#include "engine/formats/gguf/context.h"
#include "engine/seam/ledger.h"

namespace varve {
namespace {

Result<std::vector<split::Card>> cards_among(const std::vector<FoundDevice>& found,
                                             const EngineOptions& options) {
  VARVE_ASSIGN(const split::GpuChoice choice, split::choose_gpus(options));
  std::vector<split::Card> cards;
  for (const int32_t gpu : choice.gpus) {
    const int32_t index =
        options.device.kind == DeviceKind::cpu && !choice.as_many_as_exist ? 0 : gpu;
    const auto device = std::ranges::find_if(
        found, [&](const FoundDevice& each) { return each.request.index == index; });
    if (device == found.end() && choice.as_many_as_exist && !cards.empty()) break;
    if (device == found.end()) return make_error(ErrorCode::not_found, "there is no GPU {}", gpu);
    cards.push_back({gpu, device->info, device->memory});
  }
  return cards;
}

// The CPU reads mapped weights, so it starts with any amount of them.
std::string warning_for(const MemoryPlan& plan, const gguf::ModelFile& file, MemoryReading ram) {
  std::string of_experts = warning_of(plan.experts, plan.footprint.shape.experts);
  const uint64_t weight_bytes = gguf::resident_bytes(file);
  if (!of_experts.empty() || !plan.layout.weights_in_place || weight_bytes <= ram.available_bytes) {
    return of_experts;
  }
  return fmt::format(
      "the weights take {} and do not fit in the {} of RAM that is free, so every token reads them "
      "from disk, which is very slow",
      mib_text(weight_bytes), mib_text(ram.available_bytes));
}

Result<std::vector<CardPlan>> plan_model(const std::vector<FoundDevice>& devices, MemoryReading ram,
                                         EngineOptions options, const gguf::ModelFile& file) {
  options.conversation_cache_mib = gguf::conversation_cache_mib(file, options, ram);
  if (options.max_context == 0) {
    VARVE_ASSIGN(options.max_context, gguf::automatic_context(file, options, ram));
  }
  VARVE_ASSIGN(const std::vector<split::Card> cards, cards_among(devices, options));
  VARVE_ASSIGN(const split::Plan plan, split::plan_cards(options, file, cards, ram));
  std::vector<CardPlan> described;
  for (const MemoryPlan& card : plan.cards) {
    const std::string place = split::describe(plan, cards, described.size());
    described.push_back({.text = fmt::format("a context of {} tokens on {}: {}",
                                             card.layout.capacity.context, place, to_string(card)),
                         .device_bytes = card.device_bytes(),
                         .streamed_kv_bytes = card.streamed_page_bytes() * card.pages,
                         .cached_experts = card.experts.slots,
                         .warning = warning_for(card, file, ram)});
  }
  return described;
}

}  // namespace

Planner planner_for(std::vector<FoundDevice> devices, MemoryReading ram) {
  return std::bind_front(plan_model, std::move(devices), ram);
}

PackAdvice advise_pack(const EngineOptions& options, const FoundDevice& device, MemoryReading ram) {
  if (device.request.kind == DeviceKind::cpu) return experts::recommend_pack(std::nullopt, ram);
  return experts::recommend_pack(device_budget(options, device.info, {}, device.memory), ram);
}

}  // namespace varve
