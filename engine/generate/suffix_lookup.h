#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace varve::draft {

struct Draft {
  std::vector<int32_t> tokens;
  int32_t matched = 0;
};

// Finds the earlier place that matches the most of the last tokens, up to 32, and among equals the
// latest. If that is `least_match` or more, drafts the `length` tokens that followed it.
Draft look_up_suffix(std::span<const int32_t> tokens, int32_t least_match, int32_t length);

}  // namespace varve::draft
