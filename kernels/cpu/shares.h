#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/execute.h"

namespace varve::cpu {

inline constexpr int32_t kMaxShares = 1024;

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// A share's part of `count` items. Parts begin at multiples of `step`.
inline Range part_of(int64_t count, Share share, int64_t step = 1) {
  const int64_t steps = (count + step - 1) / step;
  const auto start = [&](int64_t index) {
    return std::min(count, steps * index / share.count * step);
  };
  return {start(share.index), start(share.index + 1)};
}

// For work on about this many bytes that can be cut into `items`. Handing a share to another
// thread costs as much as reading some kilobytes.
inline int32_t shares_for(uint64_t bytes, uint64_t items = kMaxShares) {
  constexpr uint64_t kShareBytes = 32 << 10;
  return static_cast<int32_t>(
      std::clamp<uint64_t>(std::min(bytes / kShareBytes, items), 1, kMaxShares));
}

}  // namespace varve::cpu
