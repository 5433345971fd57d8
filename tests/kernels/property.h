#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "kernels/cpu/execute.h"

// RapidCheck behind a few functions, since its headers are slow to compile.
namespace varve::cpu {

// Fails the test with a shrunken case if `property` throws for any.
void check_property(int32_t cases, const std::function<void()>& property);

// Within a property. Both ends are included, and failures shrink towards `low`.
int32_t draw(int32_t low, int32_t high);
inline bool draw_flag() { return draw(0, 1) == 1; }
template <class T>
T draw_one_of(std::initializer_list<T> choices) {
  return choices.begin()[draw(0, static_cast<int32_t>(choices.size()) - 1)];
}
// Uniform, with this standard deviation.
std::vector<float> draw_floats(size_t count, float deviation = 1);

void require(bool condition, const std::string& what);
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
