#pragma once

#include "kernels/cpu/vector/two_bits.h"

// With sixteen registers, rows go one by one and the inputs share each unpacking.
namespace varve::cpu::avx2::two_bits {

inline constexpr int32_t kInputsInPass = kMostInputs;

// Eight groups, a lane each. Odd words are four times too large, which saves their shifts.
struct Codes {
  __m256i words[quant::kGroupWords];
  Floats scale;
};

// Two blocks from each place; `high` is not the start of the matrix.
VARVE_INLINE Codes unpack(const uint8_t* low, const uint8_t* high) {
  Codes codes;
  // Each load has one block's scale at the start of its own word.
  const __m128i scales = _mm_blend_epi32(
      _mm_blend_epi32(load<__m128i>(low), load<__m128i>(low + kBlockBytes - 4), 2),
      _mm_blend_epi32(load<__m128i>(high - 8), load<__m128i>(high + kBlockBytes - 12), 8), 12);
  codes.scale = _mm256_cvtph_ps(
      _mm_shuffle_epi8(scales, _mm_set_epi32(0x0D0C0D0C, 0x09080908, 0x05040504, 0x01000100)));
  const std::array<Words, 2> halves = split_pairs(
      load_halves(low + 2, high + 2), load_halves(low + kBlockBytes + 2, high + kBlockBytes + 2));
  VARVE_UNROLL
  for (int32_t i = 0; i < quant::kGroupWords; ++i) {
    const Words nibbles = halves[i / 4] >> (i % 4 < 2 ? 0 : 4);
    codes.words[i] = __m256i(nibbles & (quant::kEachByte * (i % 2 == 0 ? 3 : 12)));
  }
  return codes;
}

// quant::accumulate_group() in every lane. `fetch` loads a field of the input.
VARVE_INLINE Floats accumulate(const Codes& codes, const RoundedChunk& input, auto fetch,
                               Floats lanes) {
  __m256i pairs[2] = {};
  VARVE_UNROLL
  for (int32_t i = 0; i < quant::kGroupWords; ++i) {
    const auto word = __m256i(fetch(input.strided_words[i]));
    pairs[i % 2] = _mm256_add_epi16(pairs[i % 2], _mm256_maddubs_epi16(codes.words[i], word));
  }
  const __m256i sums = _mm256_madd_epi16(_mm256_add_epi16(pairs[0], _mm256_srai_epi16(pairs[1], 2)),
                                         _mm256_set1_epi16(1));
  return fma(to_floats(Ints(sums) - Ints(fetch(input.sum))),
             codes.scale * Floats(fetch(input.scale)), lanes);
}

struct EightLanes {
  int32_t first;
  VARVE_INLINE __m256i operator()(const auto* field) const { return load<__m256i>(field + first); }
};

// The lanes of a row's whole chunks, for each input.
template <int32_t kInputs>
VARVE_INLINE void accumulate_row(const uint8_t* blocks, const Walk& walk, const ProductRow* inputs,
                                 Floats (*lanes)[kParts]) {
  for (int32_t chunk = 0; chunk < walk.chunks; ++chunk) {
    walk.fetch<kChunkBytes>(blocks);
    VARVE_UNROLL
    for (int32_t part = 0; part < kParts; ++part, blocks += 4 * kBlockBytes) {
      const Codes codes = unpack(blocks, blocks + 2 * kBlockBytes);
      VARVE_UNROLL
      for (int32_t i = 0; i < kInputs; ++i) {
        lanes[i][part] =
            accumulate(codes, inputs[i].rounded[chunk], EightLanes{part * kWidth}, lanes[i][part]);
      }
    }
  }
}

// For each input, the lanes of two rows, folded to four of each.
template <int32_t kInputs>
VARVE_INLINE void multiply_two(const uint8_t* rows, const Walk& walk, const ProductRow* inputs,
                               Floats* fours) {
  Floats first[kInputs][kParts] = {};
  Floats second[kInputs][kParts] = {};
  accumulate_row<kInputs>(rows, walk, inputs, first);
  accumulate_row<kInputs>(rows + walk.stride, walk, inputs, second);
  Floats quarters[kInputs][4];  // each has four lanes of both rows
  VARVE_UNROLL
  for (int32_t i = 0; i < kInputs; ++i) {
    VARVE_UNROLL
    for (int32_t part = 0; part < kParts; ++part) {
      quarters[i][2 * part] = _mm256_permute2f128_ps(first[i][part], second[i][part], 0x20);
      quarters[i][2 * part + 1] = _mm256_permute2f128_ps(first[i][part], second[i][part], 0x31);
    }
  }
  if (walk.has_ends) {
    const uint8_t* end = rows + walk.chunks * kChunkBytes;
    walk.fetch<2 * kBlockBytes>(end), walk.fetch<2 * kBlockBytes>(end + walk.stride);
    const Codes codes = unpack(end, end + walk.stride);
    VARVE_UNROLL
    for (int32_t i = 0; i < kInputs; ++i) {
      quarters[i][0] =
          accumulate(codes, inputs[i].rounded[walk.chunks], FirstFourRepeated{}, quarters[i][0]);
    }
  }
  VARVE_UNROLL
  for (int32_t i = 0; i < kInputs; ++i) {
    fours[i] = (quarters[i][0] + quarters[i][2]) + (quarters[i][1] + quarters[i][3]);
  }
}

template <int32_t kInputs>
VARVE_INLINE void multiply_four(const uint8_t* rows, const Walk& walk, const ProductRow* inputs,
                                __m128* products) {
  Floats fours[2][kInputs];
  for (int32_t pair = 0; pair < 2; ++pair)
    multiply_two<kInputs>(rows + 2 * pair * walk.stride, walk, inputs, fours[pair]);
  VARVE_UNROLL
  for (int32_t i = 0; i < kInputs; ++i) {
    Floats sums = shuffle_pairs<0x44>(fours[0][i], fours[1][i]) +
                  shuffle_pairs<0xEE>(fours[0][i], fours[1][i]);
    sums += shuffle_pairs<0xB1>(sums, sums);
    products[i] = _mm256_castps256_ps128(_mm256_permutevar8x32_ps(sums, __m256i(Ints{0, 4, 2, 6})));
  }
}

}  // namespace varve::cpu::avx2::two_bits
