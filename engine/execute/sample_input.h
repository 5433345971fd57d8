#pragma once

#include <cstdint>
#include <vector>

#include "kernels/ops/sampling.h"

namespace varve {

// A row adjusts the logits of these, and of each token of its answer.
inline constexpr int32_t kMaxBiases = 4096;

// The host's side of an ops::Sample: a request for each row of logits, and what those point into.
struct SampleInput {
  std::vector<ops::SampleRequest> requests;
  std::vector<ops::LogitAdjustment> adjustments;
  std::vector<uint32_t> masks;  // at most one a row
};

}  // namespace varve
