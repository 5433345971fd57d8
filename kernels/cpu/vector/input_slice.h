// The activations' side of a quantised product: reads the groups that meet one slice of weights,
// and scales the groups' integer sums into the float lanes.
#pragma once

#include "kernels/cpu/vector/slice.h"

namespace varve::cpu::VARVE_ISA {

// The part of a rounded row that meets one Slice of format U; with kEnds, a slice of JoinedEnds.
template <class U, bool kEnds = false>
class InputSlice {
 public:
  InputSlice(const RoundedChunk* row, uint32_t slice)
      : chunk_(row[slice / kParts]), lane_(slice % kParts * kWidth) {}

  VARVE_INLINE Words word(int32_t i) const {
    return read<Words>((U::kStrided ? chunk_.strided_words : chunk_.words)[i]);
  }
  VARVE_INLINE Ints sum() const { return read<Ints>(chunk_.sum); }
  VARVE_INLINE Ints half_sums() const { return read<Ints>(chunk_.half_sums); }

  // Step 3 of the specification, for the groups' sums of products.
  VARVE_INLINE Floats add_to_lanes(Floats totals, const Slice& weights, Floats lanes) const {
    lanes = fma(totals, weights.scale * read<Floats>(chunk_.scale), lanes);
    if constexpr (U::kHasHalfOffsets) {
      const Ints inputs = multiply_pairs(weights.half_offsets, Words(half_sums()));
      lanes = fma(weights.offset, read<Floats>(chunk_.scale) * to_floats(inputs), lanes);
    } else if constexpr (U::kHasOffset) {
      lanes = fma(weights.offset, read<Floats>(chunk_.scaled_sum), lanes);
    }
    return lanes;
  }

 private:
  template <class Vector>
  VARVE_INLINE Vector read(const auto* field) const {
    return kEnds ? Vector(repeat_four(field + lane_)) : load<Vector>(field + lane_);
  }

  const RoundedChunk& chunk_;
  uint32_t lane_;
};

template <class U, bool kEnds, size_t kInputs>
using InputTile = std::array<InputSlice<U, kEnds>, kInputs>;

}  // namespace varve::cpu::VARVE_ISA
