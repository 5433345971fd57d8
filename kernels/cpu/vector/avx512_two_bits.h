// The Q2_0 product (two_bits.h) for AVX-512. Four rows of weights go at once, which hides the
// latency of each row's chain of products and shares the loads of the input.
#pragma once

#include "kernels/cpu/vector/two_bits.h"

namespace varve::cpu::avx512::two_bits {

inline constexpr int32_t kInputsInPass = 1;

// Sixteen groups, a lane each.
struct Codes {
  __m512i halves[2];
  Floats scale;
};

template <int32_t (*kIndexOf)(int32_t)>
VARVE_INLINE __m512i indices() {
  static constexpr auto kIndices = [] {
    std::array<int32_t, kWidth> all{};
    for (int32_t lane = 0; lane < kWidth; ++lane) all[lane] = kIndexOf(lane);
    return all;
  }();
  return load<__m512i>(&kIndices);
}

// The codes of even and of odd blocks differ by two bytes in alignment, so each kind has its own
// load: from byte kEvenAt of four blocks, and from byte 8. The first halves come first.
template <int32_t kEvenAt>
constexpr int32_t code_word(int32_t lane) {
  const int32_t block = lane % 8 / 2;
  const int32_t at = block * kBlockBytes + 2 + lane % 2 * 8 + lane / 8 * 4;
  return block % 2 == 0 ? (at - kEvenAt) / 4 : 16 + (at - 8) / 4;
}

// Word i gets block i's scale twice; the last four come from a load two bytes before their blocks.
constexpr int32_t scale_bytes(int32_t block) {
  return (block % 4 * kBlockBytes + block / 4 % 2 * 2) * 0x01010101 + 0x01000100;
}

VARVE_INLINE Codes slice_of_one_row(const uint8_t* blocks) {
  const uint8_t* back = blocks + 4 * kBlockBytes;
  const auto even_back = load<__m512i>(back - 2);
  const __m512i scales = _mm512_mask_permutexvar_epi8(
      _mm512_permutexvar_epi8(indices<scale_bytes>(), load<__m512i>(blocks)), 0xFFFF0000,
      indices<scale_bytes>(), even_back);
  const __m512i first = _mm512_permutex2var_epi32(
      load<__m512i>(blocks + 2), indices<code_word<2>>(), load<__m512i>(blocks + 8));
  const __m512i second =
      _mm512_permutex2var_epi32(even_back, indices<code_word<-2>>(), load<__m512i>(back + 8));
  return {{_mm512_shuffle_i32x4(first, second, 0x44), _mm512_shuffle_i32x4(first, second, 0xEE)},
          _mm512_cvtph_ps(_mm512_castsi512_si256(scales))};
}

VARVE_INLINE Floats sixteen_bytes_of_each(const uint8_t* rows, int64_t stride) {
  return load_quarters(rows, rows + stride, rows + 2 * stride, rows + 3 * stride);
}

// Two blocks of each row.
VARVE_INLINE Codes ends_of_four_rows(const uint8_t* blocks, int64_t stride) {
  const Floats first = sixteen_bytes_of_each(blocks + 2, stride);
  const Floats second = sixteen_bytes_of_each(blocks + kBlockBytes + 2, stride);
  __m256i scales{};
  VARVE_UNROLL
  for (int32_t i = 0; i < 2 * kRows; ++i) {
    scales = _mm256_mask_set1_epi16(scales, 3U << (2 * i),
                                    load<int16_t>(blocks + i / 2 * stride + i % 2 * kBlockBytes));
  }
  return {
      {__m512i(shuffle_pairs<0x88>(first, second)), __m512i(shuffle_pairs<0xDD>(first, second))},
      _mm512_cvtph_ps(scales)};
}

// quant::accumulate_group() in every lane of `kCount` Codes. `fetch` loads a field of the input.
template <int32_t kCount>
VARVE_INLINE void accumulate(const Codes* codes, const RoundedChunk& input, auto fetch,
                             Floats* lanes) {
  __m512i sums[kCount];
  VARVE_UNROLL
  for (__m512i& sum : sums) sum = __m512i(-Ints(fetch(input.sum)));
  VARVE_UNROLL
  for (int32_t i = 0; i < quant::kGroupWords; ++i) {
    const auto word = __m512i(fetch(input.strided_words[i]));
    // A matrix of bits that moves field i % 4 of each byte to the bottom, and clears the rest.
    const __m512i field = _mm512_set1_epi64(int64_t{0x0102} << (48 + 2 * (i % 4)));
    VARVE_UNROLL
    for (int32_t r = 0; r < kCount; ++r) {
      sums[r] = _mm512_dpbusd_epi32(
          sums[r], _mm512_gf2p8affine_epi64_epi8(codes[r].halves[i / 4], field, 0), word);
    }
  }
  const auto scale = Floats(fetch(input.scale));
  VARVE_UNROLL
  for (int32_t r = 0; r < kCount; ++r)
    lanes[r] = fma(to_floats(Ints(sums[r])), codes[r].scale * scale, lanes[r]);
}

struct WholeField {
  VARVE_INLINE __m512i operator()(const void* field) const { return load<__m512i>(field); }
};

// quarters[q] gets lanes 4q to 4q + 3 of each row.
VARVE_INLINE void transpose_quarters(const Floats* rows, Floats* quarters) {
  const Floats fronts[2] = {_mm512_shuffle_f32x4(rows[0], rows[1], 0x44),
                            _mm512_shuffle_f32x4(rows[2], rows[3], 0x44)};
  const Floats backs[2] = {_mm512_shuffle_f32x4(rows[0], rows[1], 0xEE),
                           _mm512_shuffle_f32x4(rows[2], rows[3], 0xEE)};
  quarters[0] = _mm512_shuffle_f32x4(fronts[0], fronts[1], 0x88);
  quarters[1] = _mm512_shuffle_f32x4(fronts[0], fronts[1], 0xDD);
  quarters[2] = _mm512_shuffle_f32x4(backs[0], backs[1], 0x88);
  quarters[3] = _mm512_shuffle_f32x4(backs[0], backs[1], 0xDD);
}

template <int32_t kInputs>
VARVE_INLINE void multiply_four(const uint8_t* rows, const Walk& walk, const ProductRow* inputs,
                                __m128* products) {
  static_assert(kInputs == 1);
  const RoundedChunk* input = inputs->rounded;
  Floats lanes[kRows] = {};
  for (int64_t s = 0; s < walk.chunks; ++s) {
    walk.fetch<kRows * kChunkBytes>(rows + s * kRows * kChunkBytes);
    Codes codes[kRows];
    VARVE_UNROLL
    for (int32_t r = 0; r < kRows; ++r)
      codes[r] = slice_of_one_row(rows + r * walk.stride + s * kChunkBytes);
    accumulate<kRows>(codes, input[s], WholeField{}, lanes);
  }
  Floats quarters[4];
  transpose_quarters(lanes, quarters);
  if (walk.has_ends) {
    const int64_t done = int64_t{walk.chunks} * kChunkBytes;
    walk.fetch<kChunkBytes>(rows + kRows * done);
    const Codes ends = ends_of_four_rows(rows + done, walk.stride);
    accumulate<1>(&ends, input[walk.chunks], FirstFourRepeated{}, quarters);
  }
  const Floats sums = reduce_quarters(quarters);
  *products = _mm512_castps512_ps128(_mm512_permutexvar_ps(__m512i(lane_numbers() * 4), sums));
}

}  // namespace varve::cpu::avx512::two_bits
