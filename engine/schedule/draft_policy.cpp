#include "engine/schedule/draft_policy.h"

#include <algorithm>

namespace varve::schedule {
namespace {

constexpr double kLearningRate = 0.08;
// Estimates that say "do not draft" get no new evidence, so they fade.
constexpr double kFadingRate = 0.01;

void move_towards(double& estimate, double target, double rate) {
  estimate += (target - estimate) * rate;
}

}  // namespace

std::vector<int32_t> DraftPolicy::choose(std::span<const DraftOffer> offers, int32_t spare_rows) {
  std::vector<int32_t> drafts(offers.size());
  std::vector<double> next_gain;  // the chance that a member's next draft is accepted
  for (const DraftOffer& offer : offers) {
    next_gain.push_back(offer.tokens > 0 ? acceptance(offer) : 0);
  }
  auto tokens = static_cast<double>(offers.size());
  double time = 1 + row_cost_ * (tokens - 1);
  for (; spare_rows > 0; --spare_rows) {
    const auto best = std::ranges::max_element(next_gain) - next_gain.begin();
    if (next_gain[best] * time <= tokens * row_cost_) break;
    tokens += next_gain[best];
    time += row_cost_;
    next_gain[best] *= ++drafts[best] < offers[best].tokens ? acceptance(offers[best]) : 0;
  }
  for (size_t member = 0; member < offers.size(); ++member) {
    if (offers[member].tokens == 0 || drafts[member] > 0) continue;
    move_towards(acceptance(offers[member]), kFirstAcceptance, kFadingRate);
    move_towards(row_cost_, kFirstRowCost, kFadingRate);
  }
  return drafts;
}

void DraftPolicy::observe_drafts(const DraftOffer& offer, int32_t tried, int32_t accepted) {
  for (int32_t i = 0; i < accepted; ++i) move_towards(acceptance(offer), 1, kLearningRate);
  if (accepted < tried) move_towards(acceptance(offer), 0, kLearningRate);
}

// Only neighbouring steps are compared, since a step's time also grows with the context.
void DraftPolicy::observe_step(int32_t members, int32_t rows, Duration elapsed) {
  const Step step{members, rows, to_seconds(elapsed)};
  if (step.members == last_step_.members && step.rows != last_step_.rows) {
    const double per_row = (step.seconds - last_step_.seconds) / (step.rows - last_step_.rows);
    const double one_row = step.seconds - per_row * (step.rows - 1);
    const double cost = one_row > 0 ? std::clamp(per_row / one_row, 0.01, 1.0) : 1.0;
    move_towards(row_cost_, cost, kLearningRate);
  }
  last_step_ = step;
}

double& DraftPolicy::acceptance(const DraftOffer& offer) {
  if (offer.matched < 6) return acceptance_[0];
  return acceptance_[offer.matched < 16 ? 1 : 2];
}

}  // namespace varve::schedule
