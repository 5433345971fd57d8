#pragma once

#include "kernels/gpu/products.h"
#include "kernels/math.h"

namespace varve::gpu {

// The matrix that a block works on. Selecting, unlike indexing, keeps it out of local memory.
VARVE_DEVICE PairedMatrix matrix_of_block(const Products& products, int32_t block) {
  PairedMatrix matrix = products.matrices[0];
#pragma unroll
  for (int i = 1; i < ops::MatMul::kMaxProducts; ++i) {
    if (i < products.count && block >= products.matrices[i].first_block) {
      matrix = products.matrices[i];
    }
  }
  return matrix;
}

// Row `member` (0 or 1) of a pair. Past the end it is the last row, whose result is not stored.
VARVE_DEVICE const std::byte* row_of_pair(const PairedMatrix& matrix, uint32_t row_bytes,
                                          int32_t pair, int32_t member) {
  const bool gated = matrix.up != nullptr;
  const int32_t row = min(gated ? pair : 2 * pair + member, matrix.rows - 1);
  return (gated && member == 1 ? matrix.up : matrix.weights) + uint64_t{row_bytes} * row;
}

VARVE_DEVICE void store_pair(const PairedMatrix& matrix, bool accumulate, int32_t token,
                             int32_t pair, float first, float second) {
  if (pair >= matrix.pairs()) return;
  float* output = matrix.output + int64_t{token} * matrix.rows;
  if (matrix.up != nullptr) {
    output[pair] = math::silu(first) * second;
    return;
  }
  output += 2 * pair;
  output[0] = accumulate ? output[0] + first : first;
  if (2 * pair + 1 < matrix.rows) output[1] = accumulate ? output[1] + second : second;
}

}  // namespace varve::gpu
