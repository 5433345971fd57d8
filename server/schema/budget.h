// The limit on what one request's schemas may cost, beyond reading their text once.
#pragma once

#include <atomic>
#include <cstdint>

namespace varve::schema {

// A few bytes of schema can stand for exponentially many cases, so all work that is not linear in
// the text is paid for here. Once the budget is spent it stays so, and the work unwinds.
class Budget {
 public:
  static constexpr int64_t kSteps = 10'000'000;
  static constexpr int64_t kBytes = 64 << 20;

  // Another thread may set `abandoned`, which spends all that is left.
  explicit Budget(const std::atomic<bool>* abandoned = nullptr, int64_t steps = kSteps)
      : abandoned_(abandoned), steps_(steps) {}

  // Both are false if the budget is spent.
  bool work(uint64_t steps) {
    steps_ -= static_cast<int64_t>(steps);
    return !spent();
  }
  bool keep(uint64_t bytes) {
    bytes_ -= static_cast<int64_t>(bytes);
    return work(1 + bytes / 64);
  }

  bool abandoned() const { return abandoned_ != nullptr && *abandoned_; }
  bool spent() const { return steps_ < 0 || bytes_ < 0 || abandoned(); }

 private:
  const std::atomic<bool>* abandoned_;
  int64_t steps_;
  int64_t bytes_ = kBytes;
};

}  // namespace varve::schema
