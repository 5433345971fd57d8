// The loop over a matrix for quarters.h, on top of each instruction set's products of one group.
// The input is first copied to the stack with each group's bytes in a row, as the weights have
// them.
#pragma once

#include "kernels/cpu/vector/prefetch.h"
#include "kernels/cpu/vector/quarters.h"

namespace varve::cpu::VARVE_ISA::quarters {

// The input is copied to the stack, and must stay in the first-level cache.
inline constexpr int32_t kMostColumns = 8192;

inline bool suits(const ops::Matrix& weights, size_t inputs) {
  return (weights.type == TensorType::q8_0 || weights.type == TensorType::iq4_nl) && inputs == 1 &&
         weights.rows % kRows == 0 && weights.columns % kColumns == 0 &&
         weights.columns <= kMostColumns;
}

struct InputQuarter {
  InputGroup groups[4];
  int32_t corrections[4];
  float scales[4];
};

// Turns four groups of a chunk back.
inline void prepare(const RoundedChunk& chunk, int32_t lane, InputQuarter& quarter) {
  __m128 halves[2][4];
  VARVE_UNROLL
  for (int32_t half = 0; half < 2; ++half) {
    __m128* words = halves[half];
    VARVE_UNROLL
    for (int32_t i = 0; i < 4; ++i) words[i] = load<__m128>(chunk.words[4 * half + i] + lane);
    _MM_TRANSPOSE4_PS(words[0], words[1], words[2], words[3]);
  }
  VARVE_UNROLL
  for (int32_t g = 0; g < 4; ++g) {
    const auto values = __m256i(_mm256_set_m128(halves[1][g], halves[0][g]));
    quarter.corrections[g] = quarter.groups[g].assign(values, chunk.sum[lane + g]);
    quarter.scales[g] = chunk.scale[lane + g];
  }
}

template <class F>
VARVE_INLINE Ints multiply_group(Rows blocks, const InputQuarter& input, int32_t g) {
  const Rows codes = blocks + (g * F::kBlockBytes + 2);
  if constexpr (F::kType == TensorType::q8_0) return multiply_bytes(codes, input.groups[g]);
  return multiply_nibbles(codes, byte_table<quant::Iq4Table>(), input.groups[g]);
}

template <int kOrder, int kOtherOrder>
VARVE_INLINE Ints add_shuffled(Ints a, Ints b) {
  return Ints(shuffle_pairs<kOrder>(Floats(a), Floats(b))) +
         Ints(shuffle_pairs<kOtherOrder>(Floats(a), Floats(b)));
}

// quant::accumulate_group() in every lane.
template <class F>
VARVE_INLINE Floats accumulate(Rows blocks, const InputQuarter& input, Floats lanes) {
  Ints pairs[2];
  VARVE_UNROLL
  for (int32_t i = 0; i < 2; ++i) {
    pairs[i] = add_shuffled<0x44, 0xEE>(multiply_group<F>(blocks, input, 2 * i),
                                        multiply_group<F>(blocks, input, 2 * i + 1));
  }
  const Ints sums =
      add_shuffled<0x88, 0xDD>(pairs[0], pairs[1]) + Ints(repeat_four(input.corrections));
  return fma(to_floats(sums), load_scales<F::kBlockBytes>(blocks) * repeat_four(input.scales),
             lanes);
}

template <class F>
void multiply_rows(const ops::Matrix& weights, std::span<const InputQuarter> input, bool adds,
                   float* output) {
  constexpr int32_t kQuarterBytes = 4 * F::kBlockBytes;
  const int64_t stride = std::ssize(input) * kQuarterBytes;
  const auto* data = reinterpret_cast<const uint8_t*>(weights.data.data);
  PagesAhead pages(data);
  for (int32_t row = 0; row < weights.rows; row += kRows) {
    pages.reach((row + kRows) * stride);
    Rows blocks{data + row * stride, stride};
    int64_t ahead = (row + kRows) * stride + kPrefetchBytes;
    // They take turns. Where they end does not matter, since each is added to its opposite.
    Floats lanes[4] = {};
    for (const InputQuarter& quarter : input) {
      prefetch<kRows * kQuarterBytes>(data, std::exchange(ahead, ahead + kRows * kQuarterBytes));
      const Floats next = accumulate<F>(blocks, quarter, lanes[0]);
      lanes[0] = lanes[1], lanes[1] = lanes[2], lanes[2] = lanes[3], lanes[3] = next;
      blocks = blocks + kQuarterBytes;
    }
    const Floats sums = reduce_quarters(lanes);
    VARVE_UNROLL
    for (int32_t r = 0; r < kRows; ++r)
      output[row + r] = adds ? output[row + r] + sums[4 * r] : sums[4 * r];
  }
}

inline void multiply(const ops::Matrix& weights, const ProductRow& row, bool adds) {
  InputQuarter prepared[kMostColumns / kColumns];
  const std::span input(prepared, weights.columns / kColumns);
  for (int32_t i = 0; i < std::ssize(input); ++i) prepare(row.rounded[i / 4], i % 4 * 4, input[i]);
  if (weights.type == TensorType::q8_0) {
    multiply_rows<quant::Format<TensorType::q8_0>>(weights, input, adds, row.output);
  } else {
    multiply_rows<quant::Format<TensorType::iq4_nl>>(weights, input, adds, row.output);
  }
}

}  // namespace varve::cpu::VARVE_ISA::quarters
