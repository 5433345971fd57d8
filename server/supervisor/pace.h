// Tokens by the second, over the last minute, for the status routes. No decision depends on it.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "engine/seam/time.h"

namespace varve::supervisor {

// A throughput meter, with a bucket for each second.
class Pace {
 public:
  static constexpr int64_t kSeconds = 60;
  static constexpr Duration kLongestWindow = 3s;

  // Spreads them evenly over that time, since a chunk of a prompt can take many seconds.
  void add(Instant from, Instant to, int64_t tokens);
  // For each of the last kSeconds whole seconds, oldest first.
  std::vector<double> history(Instant now) const;
  // Over the last two to three seconds.
  double per_second(Instant now) const;

 private:
  struct Second {
    int64_t number = -1;
    double tokens = 0;
  };

  double tokens_in(int64_t second) const;

  std::array<Second, kSeconds + 1> seconds_;
};

}  // namespace varve::supervisor
