#pragma once

#include <string_view>

#include "kernels/ops/operands.h"

// Work with no purpose but to be timed: the device's limits, from which benchmarks take their
// floors. `sink` keeps the work from being optimised away, and its contents mean nothing.
namespace varve::ops {

inline constexpr uint64_t kProbeSinkWords = 1 << 16;

// Reads every byte once, as fast as the device can. The size is a multiple of 1 MiB.
struct ReadProbe {
  static constexpr std::string_view kName = "read_probe";
  In<std::byte> input;
  Out<uint32_t> sink;

  void regions(auto&& f) const { f(input), f(sink); }
};

// Does this many int8 multiply-adds, to within 1%, in registers and on the fastest unit there is.
struct MultiplyProbe {
  static constexpr std::string_view kName = "multiply_probe";
  uint64_t multiply_adds = 0;
  Out<uint32_t> sink;

  void regions(auto&& f) const { f(sink); }
};

}  // namespace varve::ops
