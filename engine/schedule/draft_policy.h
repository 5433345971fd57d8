#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/protocol/schema.h"
#include "engine/schedule/events.h"

namespace varve::schedule {

// Speculative decoding: chooses whether a step's drafts come from suffix lookup or from the
// multi-token prediction (MTP) layer, and how many to verify, for the most tokens a second. It
// learns how often drafts are accepted, and what making and verifying one adds to a step's time.
class DraftPolicy {
 public:
  // For each member of a step; together at most `spare_rows`.
  std::vector<DraftChoice> choose(std::span<const DraftOffer> offers, int32_t spare_rows);

  void observe_drafts(const DraftOffer& offer, const DraftChoice& choice, int32_t tried,
                      int32_t accepted);
  // Of a decode step.
  void observe_step(const StepDone& done);

 private:
  template <class>
  friend struct wire::Schema;

  // Chances are those of one draft whose predecessors were accepted, and costs are in steps of one
  // row.
  struct Estimates {
    std::array<double, 3> lookup_accepted{0.6, 0.75, 0.9};  // after short, middling, long matches
    double mtp_tried = 0.8;                                 // it is probable enough
    double mtp_accepted = 0.7;
    double row_cost = 0.1;
    double mtp_cost = 0.1;
  };
  struct Step {
    int32_t members = 0;
    int32_t rows = 0;
    double seconds = 0;  // without drafting
  };

  void fade_unused(const DraftOffer& offer, const DraftChoice& choice);

  Estimates known_;
  Step last_step_;
};

}  // namespace varve::schedule
