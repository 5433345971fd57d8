// What the matrix-vector kernel and the tile kernels do alike with a PairedMatrix (products.h):
// find a block's matrix, find the two rows of a pair, and store a pair's results.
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

VARVE_DEVICE void store_pair(const PairedMatrix& matrix, Store store, int32_t token, int32_t pair,
                             float first, float second) {
  if (pair >= matrix.pairs()) return;
  float* output = matrix.output + int64_t{token} * matrix.rows;
  if (matrix.up != nullptr) {
    output[pair] = math::silu(first) * second;
    return;
  }
  output += 2 * pair;
  const bool has_second = 2 * pair + 1 < matrix.rows;
  if (store == Store::accumulate) {
    first += output[0];
    if (has_second) second += output[1];
  } else if (store == Store::gate) {
    const float2 gates = make_float2(output[0], output[has_second ? 1 : 0]);
    first *= math::silu(gates.x);
    second *= math::silu(gates.y);
  }
  output[0] = first;
  if (has_second) output[1] = second;
}

}  // namespace varve::gpu
