// Random choices for drawing scenarios.
#pragma once

#include <algorithm>
#include <bit>
#include <initializer_list>

#include "engine/seam/random.h"
#include "engine/seam/time.h"

namespace varve::sim {

template <class T>
T pick(Random& random, std::initializer_list<T> choices) {
  return choices.begin()[random.below(choices.size())];
}

// From 0 to `most`, with each order of magnitude as likely as the next.
inline int64_t spread(Random& random, int64_t most) {
  const auto bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(most)));
  return random.between(0, std::min(most, int64_t{1} << random.between(0, bits)));
}

inline Duration spread(Random& random, Duration most) {
  return 1ms * (1 + spread(random, most / 1ms));
}

}  // namespace varve::sim
