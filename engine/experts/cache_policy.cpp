#include "engine/experts/cache_policy.h"

#include <algorithm>
#include <limits>
#include <set>
#include <tuple>
#include <utility>

#include "engine/seam/status.h"

namespace varve::experts {
namespace {

// A choice counts half after about 350 tokens.
constexpr double kFadePerToken = 0.998;
// A swap costs as much as a miss, and two experts of equal worth differ by chance. So a newcomer
// must be clearly ahead.
constexpr float kLeadFactor = 1.25F;
constexpr float kLeadChoices = 3;
// Below every score, and by more than the lead.
constexpr float kEmptySlotScore = -1e9F;

// By squaring, so that it is the same with every C library.
double fade_over(uint64_t tokens) {
  double fade = 1;
  for (double power = kFadePerToken; tokens != 0; tokens /= 2, power *= power) {
    if (tokens % 2 == 1) fade *= power;
  }
  return fade;
}

bool is_ahead(float score, float old_score) {
  return score >= old_score * kLeadFactor + kLeadChoices;
}

template <class T>
void keep_least(std::vector<T>& items, size_t count) {
  const auto end = items.begin() + static_cast<std::ptrdiff_t>(std::min(count, items.size()));
  std::nth_element(items.begin(), end, items.end());
  items.erase(end, items.end());
  std::ranges::sort(items);
}

}  // namespace

CachePolicy::CachePolicy(std::vector<uint64_t> layer_bytes, int32_t experts_per_layer)
    : layer_bytes_(std::move(layer_bytes)),
      experts_per_layer_(experts_per_layer),
      scores_(layer_bytes_.size() * experts_per_layer),
      slot_of_expert_(scores_.size(), kNone),
      expert_in_slot_(scores_.size(), kClosed) {}

void CachePolicy::observe(std::span<const uint32_t> choices, uint64_t tokens) {
  VARVE_CHECK(choices.size() == scores_.size());
  if (tokens == 0) return;
  // As if the choices were spread evenly over the tokens: a long prompt weighs no more than its
  // end.
  const double fade = fade_over(tokens);
  const double weight = (1 - fade) / (1 - kFadePerToken) / static_cast<double>(tokens);
  for (size_t expert = 0; expert < scores_.size(); ++expert) {
    const double score = scores_[expert] * fade + choices[expert] * weight;
    scores_[expert] = score < 1e-20 ? 0 : static_cast<float>(score);  // denormals are slow
  }
}

float CachePolicy::occupant_score(int32_t slot) const {
  const int32_t expert = expert_in_slot_[slot];
  return expert == kNone ? kEmptySlotScore : scores_[expert];
}

// Pairs the best uncached experts of one size with its worst slots.
void CachePolicy::find_swaps(uint64_t bytes, int32_t most, std::vector<Swap>& swaps) const {
  const auto layers = static_cast<int32_t>(layer_bytes_.size());
  std::vector<std::pair<float, int32_t>> victims;
  float worst = std::numeric_limits<float>::infinity();
  for (int32_t layer = 0; layer < layers; ++layer) {
    for (int32_t slot = layer; slot < experts() && layer_bytes_[layer] == bytes; slot += layers) {
      if (expert_in_slot_[slot] == kClosed) continue;
      worst = std::min(worst, victims.emplace_back(occupant_score(slot), slot).first);
    }
  }
  // Best first. With nothing known, every layer gets its share.
  std::vector<std::tuple<float, int32_t, int32_t>> newcomers;
  for (int32_t layer = 0; layer < layers; ++layer) {
    for (int32_t place = 0; place < experts_per_layer_ && layer_bytes_[layer] == bytes; ++place) {
      const int32_t expert = layer * experts_per_layer_ + place;
      if (slot_of(expert) == kNone && is_ahead(scores_[expert], worst)) {
        newcomers.emplace_back(-scores_[expert], place, expert);
      }
    }
  }
  keep_least(newcomers, most);
  keep_least(victims, newcomers.size());
  for (size_t i = 0; i < victims.size(); ++i) {
    const int32_t expert = std::get<2>(newcomers[i]);
    const auto [old_score, slot] = victims[i];
    if (!is_ahead(scores_[expert], old_score)) return;
    swaps.push_back({{expert, slot}, scores_[expert] - std::max(old_score, 0.0F)});
  }
}

std::vector<CachePolicy::Move> CachePolicy::plan(int32_t most) {
  if (moving()) return {};
  std::vector<Swap> swaps;
  for (const uint64_t bytes : std::set(layer_bytes_.begin(), layer_bytes_.end())) {
    find_swaps(bytes, most, swaps);
  }
  std::ranges::stable_sort(swaps, std::greater(), &Swap::gain);
  swaps.resize(std::min<size_t>(swaps.size(), most));
  for (const Swap& swap : swaps) {
    evict(swap.move.slot);
    moves_.push_back(swap.move);
  }
  return moves_;
}

void CachePolicy::finish_moves() {
  for (const Move& move : moves_) {
    VARVE_CHECK(expert_in_slot_[move.slot] == kNone && slot_of(move.expert) == kNone);
    expert_in_slot_[move.slot] = move.expert;
    slot_of_expert_[move.expert] = move.slot;
  }
  moves_.clear();
}

void CachePolicy::evict(int32_t slot) {
  const int32_t expert = std::exchange(expert_in_slot_[slot], kNone);
  if (expert >= 0) slot_of_expert_[expert] = kNone;
}

void CachePolicy::open(int32_t first_slot, int32_t count) {
  for (int32_t& expert : std::span(expert_in_slot_).subspan(first_slot, count)) {
    VARVE_CHECK(expert == kClosed);
    expert = kNone;
  }
}

void CachePolicy::close(int32_t first_slot, int32_t count) {
  VARVE_CHECK(!moving());
  for (int32_t slot = first_slot; slot < first_slot + count; ++slot) {
    evict(slot);
    expert_in_slot_[slot] = kClosed;
  }
}

void CachePolicy::set_scores(std::vector<float> scores) {
  VARVE_CHECK(scores.size() == scores_.size());
  scores_ = std::move(scores);
}

}  // namespace varve::experts
