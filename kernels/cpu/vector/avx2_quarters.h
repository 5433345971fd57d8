// The AVX2 products of one group for quarters.h, with two rows of weights in a vector.
// avx512_quarters.h says what each function does.
#pragma once

#include "kernels/cpu/vector/quarters.h"

namespace varve::cpu::avx2::quarters {

// One factor must be unsigned, and -128 has no negative. So where the input is negative, the
// weight's bits are flipped: |x| * ~w = x * w - |x|.
struct InputGroup {
  VARVE_INLINE int32_t assign(__m256i rounded, int32_t sum) {
    const __m256i absolute = _mm256_abs_epi8(rounded);
    store(magnitudes, absolute);
    store(flips, _mm256_cmpgt_epi8(__m256i{}, rounded));
    const __m256i eights = _mm256_sad_epu8(absolute, __m256i{});
    return static_cast<int32_t>(eights[0] + eights[1] + eights[2] + eights[3] - sum) / 2;
  }

  alignas(32) uint8_t magnitudes[quant::kGroupSize];
  uint8_t flips[quant::kGroupSize];
};

VARVE_INLINE Ints sums_of_four(Words magnitudes, Words flipped_weights) {
  return add_products<127, 1>(Ints{}, &magnitudes, &flipped_weights);
}

VARVE_INLINE Ints multiply_bytes(Rows codes, const InputGroup& input) {
  auto magnitudes = load<Words>(input.magnitudes);
  auto flips = load<Words>(input.flips);
  asm("" : "+x"(magnitudes), "+x"(flips));  // loads set the pace, so both rows share these
  const auto first = __m256i(sums_of_four(magnitudes, load<Words>(codes[0]) ^ flips));
  const auto second = __m256i(sums_of_four(magnitudes, load<Words>(codes[1]) ^ flips));
  return Ints(_mm256_blend_epi32(first, second, 0xF0)) +
         Ints(_mm256_permute2x128_si256(first, second, 0x21));
}

VARVE_INLINE Ints multiply_nibbles(Rows codes, Words table, const InputGroup& input) {
  const auto nibbles = Words(load_halves(codes[0], codes[1]));
  Ints sums{};
  VARVE_UNROLL
  for (int32_t half = 0; half < 2; ++half) {
    const Words weights = shuffle_bytes(table, byte_fields(nibbles, 4 * half, 4));
    sums += sums_of_four(Words(repeat_four(input.magnitudes + 16 * half)),
                         weights ^ Words(repeat_four(input.flips + 16 * half)));
  }
  return sums;
}

template <int32_t kBlockBytes>
VARVE_INLINE Floats load_scales(Rows blocks) {
  return load_block_scales<kBlockBytes>(blocks[0], blocks[1]);
}

}  // namespace varve::cpu::avx2::quarters
