#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/schedule/events.h"

namespace varve::schedule {

// Chooses how many drafts a step tries, for the most tokens in a unit of time. It learns how often
// drafts are accepted, and what a row adds to a step's time.
class DraftPolicy {
 public:
  // For each member of a step; together at most `spare_rows`.
  std::vector<int32_t> choose(std::span<const DraftOffer> offers, int32_t spare_rows);

  void observe_drafts(const DraftOffer& offer, int32_t tried, int32_t accepted);
  void observe_step(int32_t members, int32_t rows, Duration elapsed);

 private:
  static constexpr double kFirstAcceptance = 0.6;
  static constexpr double kFirstRowCost = 0.1;

  struct Step {
    int32_t members = 0;
    int32_t rows = 0;
    double seconds = 0;
  };

  double& acceptance(const DraftOffer& offer);

  // Of one draft whose predecessors were accepted: after short, middling and long matches.
  std::array<double, 3> acceptance_{kFirstAcceptance, kFirstAcceptance, kFirstAcceptance};
  double row_cost_ = kFirstRowCost;  // in steps of one row
  Step last_step_;
};

}  // namespace varve::schedule
