#include "engine/seam/budget.h"

namespace varve {
namespace {

Error needs_more_than(uint64_t bytes) {
  return make_error(ErrorCode::out_of_memory, "it needs more than {} MiB", bytes >> 20);
}

}  // namespace

Error Budget::shortfall() const {
  if (stopped()) return {ErrorCode::closed, "the client has gone"};
  if (used_.bytes > limit_.bytes) return needs_more_than(limit_.bytes);
  return make_error(ErrorCode::timed_out, "it takes more than {} steps", limit_.steps);
}

void Budget::run_out() const { throw Failure(shortfall()); }

Budget::Share::Share(Budget& budget, Cost most)
    : budget_(budget), limit_(budget.limit_), used_(budget.used_) {
  budget.limit_ = {std::min(most.steps, budget.steps_left()),
                   std::min(most.bytes, limit_.bytes - std::min(used_.bytes, limit_.bytes))};
  budget.used_ = {};
}

Budget::Share::~Share() {
  budget_.used_ = {used_.steps + std::min(budget_.used_.steps, budget_.limit_.steps), used_.bytes};
  budget_.limit_ = limit_;
}

void Reservation::run_out() const { throw Failure(needs_more_than(budget_->limit_.bytes)); }

}  // namespace varve
