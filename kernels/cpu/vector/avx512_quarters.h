// The AVX-512 products of one group for quarters.h, with four rows of weights in a vector. The
// comments here also describe the functions of avx2_quarters.h.
#pragma once

#include "kernels/cpu/vector/quarters.h"

namespace varve::cpu::avx512::quarters {

// A group of the input, as the products want it.
struct InputGroup {
  // Returns what must be added to the sum of its products. `sum` is that of the values.
  VARVE_INLINE int32_t assign(__m256i rounded, int32_t sum) {
    store(values, rounded);
    return sum * -kFullRangeBias;
  }

  alignas(32) int8_t values[quant::kGroupSize];
};

// Lanes 4r to 4r + 3 add up to the products of the input with row r's 32 bytes.
VARVE_INLINE Ints multiply_bytes(Rows codes, const InputGroup& input) {
  const auto values = Words(_mm512_broadcast_i64x4(load<__m256i>(input.values)));
  __m512i sums[2];
  VARVE_UNROLL
  for (int32_t i = 0; i < 2; ++i) {
    const Words biased = load_halves(codes[2 * i], codes[2 * i + 1]) ^ (kEachByte * kFullRangeBias);
    sums[i] = __m512i(add_products<255, 1>(Ints{}, &biased, &values));
  }
  return Ints(_mm512_shuffle_i32x4(sums[0], sums[1], 0x88)) +
         Ints(_mm512_shuffle_i32x4(sums[0], sums[1], 0xDD));
}

// Likewise for 16 bytes, whose low and then high nibbles select from a byte_table() of int8.
VARVE_INLINE Ints multiply_nibbles(Rows codes, Words table, const InputGroup& input) {
  const auto all = Words(load_quarters(codes[0], codes[1], codes[2], codes[3]));
  table ^= kEachByte * kFullRangeBias;
  // The table repeats, so the bits above a nibble do no harm.
  const Words weights[2] = {permute_bytes(table, all), permute_bytes(table, all >> 4)};
  const Words values[2] = {Words(repeat_four(input.values)), Words(repeat_four(input.values + 16))};
  return add_products<255, 2>(Ints{}, weights, values);
}

// Lane 4r + g gets the F16 number that begins block g of row r.
template <int32_t kBlockBytes>
VARVE_INLINE Floats load_scales(Rows blocks) {
  constexpr int32_t kInLoad = 4 * kBlockBytes < 128 ? 4 : 2;
  const auto indices = __m512i(
      byte_pattern<[](int32_t i) { return i % 2 == 0 ? i / 2 % kInLoad * kBlockBytes / 2 : 0; }>());
  __m512i halves{};
  VARVE_UNROLL
  for (int32_t lane = 0; lane < kWidth; lane += kInLoad) {
    halves =
        _mm512_mask_permutexvar_epi16(halves, ((1U << kInLoad) - 1) << lane, indices,
                                      load<__m512i>((blocks + lane % 4 * kBlockBytes)[lane / 4]));
  }
  return _mm512_cvtph_ps(_mm512_castsi512_si256(halves));
}

}  // namespace varve::cpu::avx512::quarters
