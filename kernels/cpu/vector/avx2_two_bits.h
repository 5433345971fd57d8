// The Q2_0 product (two_bits.h) for AVX2. With only sixteen registers, the rows of weights go one
// by one. The two halves of a chunk are interleaved, and the inputs share their unpacking.
#pragma once

#include "kernels/cpu/vector/avx2_in_step.h"
#include "kernels/cpu/vector/two_bits.h"

namespace varve::cpu::avx2::two_bits {

inline constexpr int32_t kInputsInPass = kMostInputs;

// Eight groups, a lane each: two blocks from each place. `high` is not the start of the matrix.
struct Blocks {
  const uint8_t* low;
  const uint8_t* high;

  // Of the first or the second block of both places.
  VARVE_INLINE Floats codes(ptrdiff_t block) const {
    return load_halves(low + block * kBlockBytes + 2, high + block * kBlockBytes + 2);
  }

  VARVE_INLINE Floats scales() const {
    // Each load has one block's scale at the start of its own word.
    const __m128i words = _mm_blend_epi32(
        _mm_blend_epi32(load<__m128i>(low), load<__m128i>(low + kBlockBytes - 4), 2),
        _mm_blend_epi32(load<__m128i>(high - 8), load<__m128i>(high + kBlockBytes - 12), 8), 12);
    return _mm256_cvtph_ps(
        _mm_shuffle_epi8(words, _mm_set_epi32(0x0D0C0D0C, 0x09080908, 0x05040504, 0x01000100)));
  }
};

// quant::accumulate_group() in every lane of lanes[input][slice]. `fetch` loads lanes of an input.
template <size_t kInputs, size_t kSlices, size_t kRoom>
VARVE_INLINE void accumulate(const Blocks (&slices)[kSlices], const ProductRow* inputs,
                             int32_t chunk, auto fetch, Floats (*lanes)[kRoom]) {
  using Weights = InStep<kSlices>;
  using Products = InStep<kSlices * kInputs>;
  const auto input = [&](size_t p) -> auto& { return inputs[p / kSlices].rounded[chunk]; };
  const auto read = [&](const auto* field, size_t p) {
    return fetch(field + p % kSlices * kWidth);
  };
  const Weights firsts([&](size_t s) { return slices[s].codes(0); });
  const Weights seconds([&](size_t s) { return slices[s].codes(1); });
  const Weights halves[2] = {
      Weights([&](size_t s) { return split_pairs(Floats(firsts[s]), Floats(seconds[s]))[0]; }),
      Weights([&](size_t s) { return split_pairs(Floats(firsts[s]), Floats(seconds[s]))[1]; })};
  // Odd words are four times too large, which saves their shifts.
  Products pairs[2];
  Weights nibbles;
  VARVE_UNROLL
  for (int32_t i = 0; i < quant::kGroupWords; ++i) {
    if (i % 2 == 0)
      nibbles = Weights([&](size_t s) { return Words(halves[i / 4][s]) >> (i % 4 * 2); });
    const Weights codes(
        [&](size_t s) { return Words(nibbles[s]) & (quant::kEachByte * (i % 2 == 0 ? 3 : 12)); });
    const Products more([&](size_t p) {
      return _mm256_maddubs_epi16(codes[p % kSlices], __m256i(read(input(p).strided_words[i], p)));
    });
    pairs[i % 2] =
        i < 2 ? more
              : Products([&](size_t p) { return _mm256_add_epi16(pairs[i % 2][p], more[p]); });
  }
  const Products odd([&](size_t p) { return _mm256_srai_epi16(pairs[1][p], 2); });
  const Weights scales([&](size_t s) { return slices[s].scales(); });
  const Products both([&](size_t p) { return _mm256_add_epi16(pairs[0][p], odd[p]); });
  const Products biased([&](size_t p) { return _mm256_madd_epi16(both[p], _mm256_set1_epi16(1)); });
  const Products sums([&](size_t p) { return Ints(biased[p]) - Ints(read(input(p).sum, p)); });
  const Products totals([&](size_t p) { return to_floats(Ints(sums[p])); });
  VARVE_UNROLL
  for (size_t p = 0; p < kSlices * kInputs; ++p) {
    Floats& own = lanes[p / kSlices][p % kSlices];
    own = fma(Floats(totals[p]), Floats(scales[p % kSlices]) * read(input(p).scale, p), own);
  }
}

struct EightLanes {
  VARVE_INLINE Floats operator()(const void* field) const { return load<Floats>(field); }
};

// The lanes of a row's whole chunks, for each input.
template <int32_t kInputs>
VARVE_INLINE void accumulate_row(const uint8_t* blocks, const Walk& walk, const ProductRow* inputs,
                                 Floats (*lanes)[kParts]) {
  for (int32_t chunk = 0; chunk < walk.chunks; ++chunk, blocks += kChunkBytes) {
    walk.fetch<kChunkBytes>(blocks);
    const Blocks parts[] = {{blocks, blocks + 2 * kBlockBytes},
                            {blocks + 4 * kBlockBytes, blocks + 6 * kBlockBytes}};
    accumulate<kInputs>(parts, inputs, chunk, EightLanes{}, lanes);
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
    const Blocks ends[] = {{end, end + walk.stride}};
    accumulate<kInputs>(ends, inputs, walk.chunks, FirstFourRepeated{}, quarters);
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
