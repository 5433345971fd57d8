#pragma once

#include "kernels/cpu/routines.h"
#include "kernels/cpu/shares.h"

// Parts of the dense operations that others are made of too.
namespace varve::cpu {

// One run of RmsNorm. `output` may be `input`.
void normalize(const float* input, const float* gain, int32_t width, float epsilon, float* output,
               const Routines& routines);

// Shares of a matrix begin at multiples of this, the rows that vector code finishes together.
inline constexpr int32_t kWeightRowStep = 16;

ops::Matrix rows_of(const ops::Matrix& matrix, Range rows);

// Each row's output = silu(gate * input) * (up * input), for at most kProductRows rows.
void multiply_gated(const ops::Matrix& gate, const ops::Matrix& up,
                    std::span<const ProductRow> rows, const Routines& routines);

}  // namespace varve::cpu
