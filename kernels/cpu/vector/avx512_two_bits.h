#pragma once

#include "kernels/cpu/vector/lanes.h"
#include "kernels/cpu/vector/prefetch.h"

// Q2_0 times one row of input. Its weights are so small that arithmetic, not RAM, sets the pace,
// and most experts have some. So four rows go at once, which hides the latency of each one's chain
// of products and shares the loads of the input. It reads no byte outside the rows.
namespace varve::cpu::avx512::two_bits {

inline constexpr int32_t kRows = 4;
inline constexpr int32_t kBlockBytes = 18;  // an F16 scale, and two groups of eight bytes
inline constexpr int32_t kSliceBytes = 8 * kBlockBytes;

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
  Floats all = _mm512_castps128_ps512(load<__m128>(rows));
  all = _mm512_insertf32x4(all, load<__m128>(rows + stride), 1);
  all = _mm512_insertf32x4(all, load<__m128>(rows + 2 * stride), 2);
  return _mm512_insertf32x4(all, load<__m128>(rows + 3 * stride), 3);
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
    const __m512i word = fetch(input.strided_words[i]);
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
struct FirstFourRepeated {
  VARVE_INLINE __m512i operator()(const void* field) const { return __m512i(repeat_four(field)); }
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

// How far ahead of four rows their successors are fetched; 0 past the matrix's end, where another
// thread's rows begin.
struct Ahead {
  int64_t near = 0;
  int64_t far = 0;

  template <int32_t kBytes>
  VARVE_INLINE void fetch(const uint8_t* at) const {
    prefetch<kBytes, first_level>(at, near);
    prefetch<kBytes>(at, far);
  }
};

VARVE_INLINE __m128 multiply_four(const uint8_t* rows, int64_t stride, int32_t columns,
                                  const RoundedChunk* input, Ahead ahead) {
  const int32_t slices = columns / kChunkColumns;
  Floats lanes[kRows] = {};
  for (int64_t s = 0; s < slices; ++s) {
    ahead.fetch<kRows * kSliceBytes>(rows + s * kRows * kSliceBytes);
    Codes codes[kRows];
    VARVE_UNROLL
    for (int32_t r = 0; r < kRows; ++r)
      codes[r] = slice_of_one_row(rows + r * stride + s * kSliceBytes);
    accumulate<kRows>(codes, input[s], WholeField{}, lanes);
  }
  Floats quarters[4];
  transpose_quarters(lanes, quarters);
  if (columns % kChunkColumns != 0) {
    const int64_t done = int64_t{slices} * kSliceBytes;
    ahead.fetch<kSliceBytes>(rows + kRows * done);
    const Codes ends = ends_of_four_rows(rows + done, stride);
    accumulate<1>(&ends, input[slices], FirstFourRepeated{}, quarters);
  }
  Floats sums = (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
  sums += shuffle_pairs<0xEE>(sums, sums);
  sums += shuffle_pairs<0x55>(sums, sums);
  return _mm512_castps512_ps128(_mm512_permutexvar_ps(__m512i(lane_numbers() * 4), sums));
}

// With more inputs, it pays to unpack the weights once.
inline bool suits(const ops::Matrix& weights, size_t inputs) {
  const int32_t rest = weights.columns % kChunkColumns;
  return weights.type == TensorType::q2_0 && inputs <= 3 && weights.rows % kRows == 0 &&
         (rest == 0 || rest == 4 * quant::kGroupSize);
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
  for (int64_t row = 0; row < weights.rows; row += kRows) {
    const int64_t left = (weights.rows - row) * stride;
    const Ahead ahead{near < left ? near : 0, far < left ? far : 0};
    for (const ProductRow& input : inputs) {
      const __m128 products =
          multiply_four(data + row * stride, stride, weights.columns, input.rounded, ahead);
      store(input.output + row, adds ? load<__m128>(input.output + row) + products : products);
    }
  }
}

}  // namespace varve::cpu::avx512::two_bits
