// The integer dot products of a slice of weights with one input, a group in each lane, with VNNI.
// Its instruction wants unsigned weights, so they carry a bias, which is taken out again here.
#pragma once

#include "kernels/cpu/vector/input_slice.h"

namespace varve::cpu::avx512 {

// For each input, the groups' sums of products, with their half scales and without the bias.
template <class U, bool kEnds, size_t kInputs>
VARVE_INLINE std::array<Floats, kInputs> group_totals(const Slice& weights,
                                                      const InputTile<U, kEnds, kInputs>& inputs) {
  static_assert(kInputs == kQuantizedTileInputs);
  Words words[kGroupWords];
  VARVE_UNROLL
  for (int32_t i = 0; i < kGroupWords; ++i) words[i] = inputs[0].word(i);
  const Ints sum = inputs[0].sum();
  if constexpr (U::kHasHalfScales) {
    const Ints front = inputs[0].half_sums() >> 16;
    const Ints first = add_products<U::kLargest, 4>(front * -U::kBias, weights.words, words);
    const Ints second =
        add_products<U::kLargest, 4>((front - sum) * U::kBias, weights.words + 4, words + 4);
    // Exact: these are integers below 2^24.
    return {
        fma(to_floats(first), weights.half_scales[0], to_floats(second) * weights.half_scales[1])};
  } else {
    return {
        to_floats(add_products<U::kLargest, kGroupWords>(sum * -U::kBias, weights.words, words))};
  }
}

}  // namespace varve::cpu::avx512
