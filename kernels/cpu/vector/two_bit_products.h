// The loop over a matrix for two_bits.h: four rows of weights at a time, by the instruction set's
// multiply_four().
#pragma once

#include "kernels/cpu/vector/two_bits.h"

namespace varve::cpu::VARVE_ISA::two_bits {

inline bool suits(const ops::Matrix& weights, size_t inputs) {
  const int32_t rest = weights.columns % kChunkColumns;
  return weights.type == TensorType::q2_0 && inputs <= kMostInputs && weights.rows % kRows == 0 &&
         (rest == 0 || rest == 4 * quant::kGroupSize);
}

// Takes kInputs at a time, and then the rest.
template <int32_t kInputs>
VARVE_INLINE void multiply_inputs(const uint8_t* data, int64_t row, const Walk& walk,
                                  std::span<const ProductRow> inputs, bool adds) {
  for (; inputs.size() >= kInputs; inputs = inputs.subspan(kInputs)) {
    __m128 products[kInputs];
    multiply_four<kInputs>(data + row * walk.stride, walk, inputs.data(), products);
    VARVE_UNROLL
    for (int32_t i = 0; i < kInputs; ++i) {
      float* output = inputs[i].output + row;
      store(output, adds ? load<__m128>(output) + products[i] : products[i]);
    }
  }
  if constexpr (kInputs > 1) multiply_inputs<kInputs - 1>(data, row, walk, inputs, adds);
}

inline void multiply(const ops::Matrix& weights, std::span<const ProductRow> inputs, bool adds) {
  const int64_t stride = int64_t{weights.columns} / (2 * quant::kGroupSize) * kBlockBytes;
  const auto* data = reinterpret_cast<const uint8_t*>(weights.data.data);
  const int64_t near = kRows * stride;
  // Further ahead than in other formats, since this stops where another thread's rows begin.
  const int64_t far = (2 * kPrefetchBytes / near + 1) * near;
  for (int64_t at = 0; at < near; at += 64) prefetch<64, first_level>(data, at);
  for (int64_t at = near; at < std::min(far, weights.rows * stride); at += 64)
    prefetch<64>(data, at);
  Walk walk{stride, weights.columns / kChunkColumns, weights.columns % kChunkColumns != 0};
  for (int64_t row = 0, rows = weights.rows; row < rows; row += kRows) {
    const int64_t left = (rows - row) * stride;
    walk.near = near < left ? near : 0;
    walk.far = far < left ? far : 0;
    multiply_inputs<kInputsInPass>(data, row, walk, inputs, adds);
  }
}

}  // namespace varve::cpu::VARVE_ISA::two_bits
