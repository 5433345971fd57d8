// Property tests on RapidCheck, whose headers are slow to compile and so stay behind this one.
//
// Every run tries the same cases, so CI is repeatable. RC_PARAMS="seed=N" tries others. A failure
// is shrunk, and printed with the RC_PARAMS that repeat it alone.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace varve {

// Fails the test if `property` throws, or breaks a VARVE_CHECK, in one of at most 5,000 cases.
// GoogleTest's macros do not throw, so a property uses require() instead.
void check_property(int32_t cases, const std::function<void()>& property);

// The rest is for use within a property.

void require(bool condition, std::string_view otherwise);
// Adds a line to what is printed with the shrunken case.
void note(const std::function<std::string()>& line);

// Both ends are included, and failures shrink towards `low`.
int32_t draw(int32_t low, int32_t high);
inline bool draw_flag() { return draw(0, 1) == 1; }
template <class T>
T draw_one_of(std::initializer_list<T> choices) {
  return choices.begin()[draw(0, static_cast<int32_t>(choices.size()) - 1)];
}

// `count` rows, such as the actions on a state machine; number i of each is from 0 to ends[i] - 1.
// A failure shrinks by losing rows, so the result may be shorter, and then by lowering numbers.
std::vector<std::vector<int32_t>> draw_table(int32_t count, const std::vector<int32_t>& ends);

// The same in arrays, for structured bindings.
template <size_t kFields>
std::vector<std::array<int32_t, kFields>> draw_rows(int32_t count, const int32_t (&ends)[kFields]) {
  std::vector<std::array<int32_t, kFields>> rows;
  for (const std::vector<int32_t>& row : draw_table(count, {ends, ends + kFields})) {
    std::ranges::copy(row, rows.emplace_back().begin());
  }
  return rows;
}

}  // namespace varve
