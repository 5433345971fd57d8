// What the properties of the CPU's kernels share.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/execute.h"
#include "tests/support/property.h"

namespace varve::cpu {

// Uniform, with this standard deviation.
std::vector<float> draw_floats(size_t count, float deviation = 1);

void require_near(double actual, double expected, double tolerance);
// The message names the first difference.
void require_same_bits(const std::vector<float>& actual, const std::vector<float>& expected,
                       Isa isa);

// Those that this processor runs, the reference first.
std::vector<Isa> available_isas();
// The last share runs first, so that none can rely on the ones before it.
void execute_in_shares(const ops::Kernel& kernel, int32_t shares, Isa isa);

template <class T>
Out<T> region_of(std::vector<T>& values) {
  return {values.data(), values.size()};
}

}  // namespace varve::cpu
