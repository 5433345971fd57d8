#include "engine/execute/split_plan.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "engine/protocol/values.h"

namespace varve::split {
namespace {

constexpr size_t kMostCards = 16;
constexpr uint64_t kBoundless = uint64_t{1} << 60;
// The cards fill and drain once in a run of chunks, so longer runs are faster. But a run is what
// other prompts wait for, and what a restart repeats.
constexpr int64_t kChunksInARunPerCard = 4;

// The first layer of each later card, if the user gave them.
Result<std::vector<int32_t>> given_starts(const EngineOptions& options) {
  if (options.layer_split == "auto" || options.layer_split == "off") return std::vector<int32_t>();
  VARVE_ASSIGN(std::vector<int32_t> starts, parse_integers(options.layer_split));
  if (starts.empty()) return starts;
  if (starts.front() == 0 ||
      std::ranges::adjacent_find(starts, std::greater_equal()) != starts.end()) {
    return make_error(ErrorCode::invalid_input,
                      "--layer-split {} must be the first layer of each later GPU: rising, from 1",
                      options.layer_split);
  }
  return starts;
}

uint64_t budget_of(const Card& card, std::span<const Card> cards, const EngineOptions& options,
                   const gguf::ModelFile& file) {
  const auto sharers = std::ranges::count_if(
      cards, [&](const Card& other) { return card.info.is_cpu || other.gpu == card.gpu; });
  EngineOptions unlimited = options;
  unlimited.vram_limit_mib = 0;
  const uint64_t all = std::min(device_budget(options, card.info, file, card.memory),
                                device_budget(unlimited, card.info, file, card.memory) / sharers);
  return std::min(all - std::min(all, card.encoder_bytes), card.ceiling_bytes);
}

std::vector<LayerRange> ranges_from(std::span<const int32_t> starts) {
  std::vector<LayerRange> ranges(1);
  for (const int32_t start : starts) {
    ranges.back().end = start;
    ranges.push_back({start});
  }
  return ranges;
}

// What each layer would take of a card that cached all its experts.
Result<std::vector<double>> layer_sizes(const gguf::ModelFile& file, const MemoryPlan& whole) {
  std::vector<int32_t> starts(whole.footprint.shape.layers - 1);
  std::iota(starts.begin(), starts.end(), 1);
  std::vector<double> sizes;
  Layout layout = whole.layout;
  for (const LayerRange range : ranges_from(starts)) {
    layout.layers = range;
    VARVE_ASSIGN(const Footprint bytes, Assembly::measure(file, layout));
    sizes.push_back(static_cast<double>(1 + bytes.weights + bytes.page * layout.pages_per_slot() +
                                        bytes.slot_state * layout.capacity.slots +
                                        bytes.shape.experts.bytes()));
  }
  return sizes;
}

// In proportion to the cards' room, so that all are equally full and cache a like share of experts.
Result<std::vector<int32_t>> balanced_starts(const gguf::ModelFile& file, const MemoryPlan& whole,
                                             std::span<const uint64_t> budgets) {
  VARVE_ASSIGN(const std::vector<double> sizes, layer_sizes(file, whole));
  std::vector<double> rooms;
  for (const uint64_t budget : budgets) {
    rooms.push_back(
        static_cast<double>(1 + budget - std::min(whole.footprint.workspace, budget / 2)));
  }
  const double fill = std::accumulate(sizes.begin(), sizes.end(), 0.0) /
                      std::accumulate(rooms.begin(), rooms.end(), 0.0);
  std::vector<int32_t> starts;
  size_t layer = 0;
  double excess = 0;  // of the layers so far over the share of the cards so far
  for (size_t card = 0; card + 1 < rooms.size(); ++card) {
    const size_t latest = sizes.size() - (rooms.size() - 1 - card);
    excess -= rooms[card] * fill;
    do {
      excess += sizes[layer++];
    } while (layer < latest && excess + sizes[layer] / 2 < 0);
    starts.push_back(static_cast<int32_t>(layer));
  }
  return starts;
}

// Lowers the options to what the tightest card has planned. False if all cards agree already.
bool level(std::span<const MemoryPlan> plans, EngineOptions& options) {
  const auto least = [&](auto figure) {
    const auto [low, high] = std::ranges::minmax_element(plans, {}, figure);
    return std::pair(figure(*low), figure(*low) != figure(*high));
  };
  const auto [rows, rows_differ] =
      least([](const MemoryPlan& plan) { return plan.layout.capacity.prefill_rows; });
  const auto [slots, slots_differ] =
      least([](const MemoryPlan& plan) { return plan.layout.capacity.slots; });
  const auto [pages, pages_differ] = least([](const MemoryPlan& plan) { return plan.pages; });
  options.prefill = rows;
  options.parallel = slots;
  if (rows_differ || slots_differ) return true;
  options.kv_tokens = int64_t{pages} * plans.front().layout.page_tokens;
  return pages_differ;
}

// Of the RAM that is left for the layers from `range.first` on, what goes with those in `range`.
MemoryReading share_of_ram(MemoryReading ram, LayerRange range, int32_t layers) {
  const uint64_t later = layers - range.end_in(layers);
  ram.available_bytes -= experts::ram_for_experts(ram) / (layers - range.first) * later;
  return ram;
}

Result<std::vector<MemoryPlan>> plan_each(const EngineOptions& options, const gguf::ModelFile& file,
                                          std::span<const Card> cards,
                                          std::span<const uint64_t> budgets,
                                          std::span<const int32_t> starts, int32_t layers,
                                          MemoryReading ram) {
  std::vector<MemoryPlan> plans;
  for (const LayerRange range : ranges_from(starts)) {
    const size_t index = plans.size();
    Result<MemoryPlan> plan = plan_memory(options, cards[index].info, file, budgets[index],
                                          share_of_ram(ram, range, layers), range);
    if (!plan.ok()) {
      return plan.error().within(
          fmt::format("{}, with the layers from {} on", name_of(cards, index), range.first));
    }
    experts::ExpertPlan& experts = plan->experts;
    const ExpertLayers& own = plan->footprint.shape.experts;
    uint64_t taken = plan->streamed_page_bytes() * plan->pages;
    if (experts.slots < own.count()) taken += std::min(own.bytes(), experts.ram_bytes);
    ram.available_bytes -= std::min(ram.available_bytes, taken);
    if (!experts.ranking_path.empty()) {
      experts.ranking_path += fmt::format(".{}+{}", range.first, own.layers.size());
    }
    plans.push_back(*std::move(plan));
  }
  return plans;
}

Result<MemoryPlan> as_one_device(const gguf::ModelFile& file, std::span<const MemoryPlan> plans) {
  MemoryPlan whole = plans.back();
  whole.layout.layers = {};
  VARVE_ASSIGN(whole.footprint, Assembly::measure(file, whole.layout));
  for (const MemoryPlan& plan : plans.first(plans.size() - 1)) {
    whole.budget_bytes += plan.budget_bytes;
    whole.experts.slots += plan.experts.slots;
    whole.experts.cache_bytes += plan.experts.cache_bytes;
  }
  Capacity& capacity = whole.layout.capacity;
  capacity.prefill_rows = static_cast<int32_t>(std::min<int64_t>(
      capacity.prefill_rows * kChunksInARunPerCard * std::ssize(plans), capacity.context));
  return whole;
}

}  // namespace

Result<GpuChoice> choose_gpus(const EngineOptions& options) {
  VARVE_ASSIGN(std::vector<int32_t> gpus, parse_integers(options.gpu));
  VARVE_ASSIGN(const std::vector<int32_t> starts, given_starts(options));
  if (gpus.empty()) {
    const bool all = options.layer_split == "auto";
    gpus.resize(all ? kMostCards : starts.size() + 1);
    std::iota(gpus.begin(), gpus.end(), 0);
    return GpuChoice{std::move(gpus), all};
  }
  if (options.layer_split == "off") gpus.resize(1);
  if (!starts.empty() && gpus.size() != starts.size() + 1) {
    return make_error(ErrorCode::invalid_input,
                      "--layer-split {} makes {} parts, and --gpu {} names a GPU for {}",
                      options.layer_split, starts.size() + 1, options.gpu, gpus.size());
  }
  return GpuChoice{std::move(gpus)};
}

Result<Plan> plan_cards(const EngineOptions& options, const gguf::ModelFile& file,
                        std::span<const Card> cards, MemoryReading ram) {
  std::vector<uint64_t> budgets;
  for (const Card& card : cards) budgets.push_back(budget_of(card, cards, options, file));
  const bool alone = cards.size() == 1;
  VARVE_ASSIGN(const MemoryPlan unsplit, plan_memory(options, cards.front().info, file,
                                                     alone ? budgets.front() : kBoundless, ram));
  if (alone) return Plan{{unsplit}, unsplit};

  const int32_t layers = unsplit.footprint.shape.layers;
  VARVE_ASSIGN(std::vector<int32_t> starts, given_starts(options));
  if (starts.empty() && std::ssize(cards) > layers) {
    return plan_cards(options, file, cards.first(layers), ram);
  }
  if (starts.empty()) {
    VARVE_ASSIGN(starts, balanced_starts(file, unsplit, budgets));
  } else if (starts.back() >= layers) {
    return make_error(ErrorCode::invalid_input, "--layer-split {}: the model's layers are 0 to {}",
                      options.layer_split, layers - 1);
  }
  Plan plan;
  EngineOptions common = options;
  do {
    VARVE_ASSIGN(plan.cards, plan_each(common, file, cards, budgets, starts, layers, ram));
  } while (level(plan.cards, common));
  VARVE_ASSIGN(plan.whole, as_one_device(file, plan.cards));
  return plan;
}

std::string name_of(std::span<const Card> cards, size_t index) {
  return cards[index].info.is_cpu ? fmt::format("part {}", index)
                                  : fmt::format("GPU {}", cards[index].gpu);
}

std::string describe(const Plan& plan, std::span<const Card> cards, size_t index) {
  if (plan.cards.size() == 1) return cards[index].info.name;
  const LayerRange range = plan.cards[index].layout.layers;
  return fmt::format("{} ({}), layers {} to {}", name_of(cards, index), cards[index].info.name,
                     range.first, range.end_in(plan.whole.footprint.shape.layers) - 1);
}

}  // namespace varve::split
