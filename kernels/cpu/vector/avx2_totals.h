// The integer dot products of a slice of weights with one or two inputs, a group in each lane, for
// AVX2. It has no int8 dot product into 32 bits, so products are summed in 16 bits for as long as
// they cannot overflow. avx512_totals.h says what group_totals() returns.
#pragma once

#include "kernels/cpu/vector/avx2_in_step.h"
#include "kernels/cpu/vector/input_slice.h"

namespace varve::cpu::avx2 {

// Word `word` of the weights times that of each input, summed in pairs.
template <class U, bool kEnds, size_t kInputs>
VARVE_INLINE InStep<kInputs> multiply_word(const Slice& slice,
                                           const InputTile<U, kEnds, kInputs>& inputs,
                                           int32_t word) {
  using Step = InStep<kInputs>;
  if constexpr (U::kLargest == 255) {
    // One factor must be unsigned. No registers are left to keep the magnitudes from tile to tile.
    const __m256i weights = Step::here(__m256i(slice.words[word]));
    const Step signs(
        [&](size_t i) { return _mm256_sign_epi8(__m256i(inputs[i].word(word)), weights); });
    return Step([&](size_t i) { return _mm256_maddubs_epi16(_mm256_abs_epi8(weights), signs[i]); });
  } else {
    return Step([&](size_t i) {
      return _mm256_maddubs_epi16(__m256i(slice.words[word]), __m256i(inputs[i].word(word)));
    });
  }
}

// Of kCount words from `first` on, in 16 bits, and from there into 32 with the half's scale.
template <int32_t kCount, class U, bool kEnds, size_t kInputs>
VARVE_INLINE InStep<kInputs> sum_run(const Slice& slice, const InputTile<U, kEnds, kInputs>& inputs,
                                     int32_t first) {
  using Step = InStep<kInputs>;
  Step pairs = multiply_word(slice, inputs, first);
  VARVE_UNROLL
  for (int32_t word = 1; word < kCount; ++word) {
    const Step more = multiply_word(slice, inputs, first + word);
    pairs = Step([&](size_t i) { return _mm256_add_epi16(pairs[i], more[i]); });
  }
  const __m256i scale = U::kHasHalfScales ? slice.half_scales[first / 4] : _mm256_set1_epi16(1);
  return Step([&](size_t i) { return _mm256_madd_epi16(pairs[i], scale); });
}

// What the weights' bias has added to the sums.
template <class U, bool kEnds>
VARVE_INLINE Ints excess(const Slice& slice, const InputSlice<U, kEnds>& input) {
  if constexpr (!U::kHasHalfScales) return input.sum() * U::kBias;
  const __m256i scales = _mm256_blend_epi16(slice.half_scales[1], slice.half_scales[0], 0xAA);
  return Ints(_mm256_madd_epi16(_mm256_mullo_epi16(scales, _mm256_set1_epi16(U::kBias)),
                                __m256i(input.half_sums())));
}

template <class U, bool kEnds, size_t kInputs>
VARVE_INLINE std::array<Floats, kInputs> group_totals(const Slice& slice,
                                                      const InputTile<U, kEnds, kInputs>& inputs) {
  using Step = InStep<kInputs>;
  constexpr int32_t kRun = std::min(kShortRun<U::kLargest>, U::kHasHalfScales ? 4 : kGroupWords);
  static_assert(kGroupWords % kRun == 0);
  Step sums = sum_run<kRun>(slice, inputs, 0);
  VARVE_UNROLL
  for (int32_t first = kRun; first < kGroupWords; first += kRun) {
    const Step more = sum_run<kRun>(slice, inputs, first);
    sums = Step([&](size_t i) { return Ints(sums[i]) + Ints(more[i]); });
  }
  const Step floats([&](size_t i) { return to_floats(Ints(sums[i]) - excess(slice, inputs[i])); });
  std::array<Floats, kInputs> totals;
  VARVE_UNROLL
  for (size_t i = 0; i < kInputs; ++i) totals[i] = Floats(floats[i]);
  return totals;
}

}  // namespace varve::cpu::avx2
