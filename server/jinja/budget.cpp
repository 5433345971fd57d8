#include "server/jinja/budget.h"

namespace varve::jinja {
namespace {

constexpr size_t kStepsPerInputByte = 16;
constexpr size_t kBaseBytes = 32 << 20;
constexpr size_t kBytesPerInputByte = 8;
constexpr size_t kStepsBetweenChecks = 4096;

}  // namespace

void unsupported(std::string_view what) {
  throw Failure(make_error(ErrorCode::unsupported, "{} is not supported", what));
}

Budget::Budget(size_t input_bytes, const std::atomic<bool>* abandoned)
    : max_steps_(kBaseSteps + kStepsPerInputByte * input_bytes),
      max_bytes_(kBaseBytes + kBytesPerInputByte * input_bytes),
      abandoned_(abandoned) {}

void Budget::check() {
  if (abandoned_ != nullptr && *abandoned_) throw Failure({ErrorCode::closed, "it was stopped"});
  if (steps_ > max_steps_) {
    throw Failure(make_error(ErrorCode::timed_out, "it takes more than {} steps", max_steps_));
  }
  next_check_ = steps_ + kStepsBetweenChecks;
}

void Reservation::run_out() const {
  throw Failure(
      make_error(ErrorCode::out_of_memory, "it needs more than {} MiB", budget_->max_bytes_ >> 20));
}

}  // namespace varve::jinja
