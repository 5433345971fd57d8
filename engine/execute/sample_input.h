#pragma once

#include <cstdint>
#include <vector>

#include "kernels/ops/sampling.h"

namespace varve {

inline constexpr int32_t kMaxAdjustmentsPerRow = 16384;

// The host's side of an ops::Sample: a request for each row of logits, and what those point into.
struct SampleInput {
  std::vector<ops::SampleRequest> requests;
  std::vector<ops::LogitAdjustment> adjustments;
  std::vector<uint32_t> masks;  // at most one a row
};

}  // namespace varve
