// Horizontal sums and transposes. Each row of weights ends with 16 partial sums, which must be
// added in the specification's order. Doing that for 8 or 16 rows at once shares the shuffles, and
// leaves their results side by side in one vector.
#pragma once

#include "kernels/cpu/vector/types.h"

namespace varve::cpu::VARVE_ISA {

// The 16 lanes of as many rows as a vector has room for.
struct LaneBlock {
  Floats rows[kWidth][kParts];
};

struct Add {
  VARVE_INLINE Floats operator()(Floats a, Floats b) const { return a + b; }
};

// Lane i gets quant::reduce_lanes() of row i.
template <class Combine = Add>
Floats reduce(const LaneBlock& block, Combine combine = {}) {
  Floats twos[2];
  VARVE_UNROLL
  for (int32_t i = 0; i < 2; ++i) {
    const Floats a = fold_to_fours(block.rows + 2 * i, combine);
    const Floats b = fold_to_fours(block.rows + 2 * i + 1, combine);
    twos[i] = combine(shuffle_pairs<0x44>(a, b), shuffle_pairs<0xEE>(a, b));
  }
  return combine(shuffle_pairs<0x88>(twos[0], twos[1]), shuffle_pairs<0xDD>(twos[0], twos[1]));
}

// The last two steps of quant::reduce_lanes(), into the first of each four lanes.
template <class Combine = Add>
VARVE_INLINE Floats reduce_fours(Floats values, Combine combine = {}) {
  values = combine(values, shuffle_pairs<0xEE>(values, values));
  return combine(values, shuffle_pairs<0x55>(values, values));
}

// All of its steps, where quarters[q] has lanes 4q to 4q + 3 of several rows.
VARVE_INLINE Floats reduce_quarters(const Floats (&quarters)[4]) {
  return reduce_fours((quarters[0] + quarters[2]) + (quarters[1] + quarters[3]));
}

// quant::reduce_lanes() of one row.
template <class Combine = Add>
VARVE_INLINE float reduce_row(const Floats (&parts)[kParts], Combine combine = {}) {
  LaneBlock block;
  VARVE_UNROLL
  for (int32_t i = 0; i < kWidth; i += 4) std::memcpy(block.rows[i], parts, sizeof parts);
  return reduce_fours(fold_to_fours(block.rows, combine), combine)[0];
}

// Writes a block's results for its first `rows` rows.
inline void finish(const LaneBlock& block, int32_t rows, bool accumulate, float* output) {
  const Floats products = reduce(block);
  if (rows >= kWidth) return store(output, accumulate ? load<Floats>(output) + products : products);
  store_first(output, accumulate ? load_first(output, rows) + products : products, rows);
}

// In words[k], lane i gets word k of the 16 bytes at Spacing::offset(i).
template <class Spacing>
VARVE_INLINE void load_transposed(const uint8_t* base, Words* words) {
  const Floats rows[4] = {load_fours<Spacing, 0>(base), load_fours<Spacing, 1>(base),
                          load_fours<Spacing, 2>(base), load_fours<Spacing, 3>(base)};
  const Floats fronts[2] = {shuffle_pairs<0x44>(rows[0], rows[1]),
                            shuffle_pairs<0x44>(rows[2], rows[3])};
  const Floats backs[2] = {shuffle_pairs<0xEE>(rows[0], rows[1]),
                           shuffle_pairs<0xEE>(rows[2], rows[3])};
  words[0] = Words(shuffle_pairs<0x88>(fronts[0], fronts[1]));
  words[1] = Words(shuffle_pairs<0xDD>(fronts[0], fronts[1]));
  words[2] = Words(shuffle_pairs<0x88>(backs[0], backs[1]));
  words[3] = Words(shuffle_pairs<0xDD>(backs[0], backs[1]));
}

}  // namespace varve::cpu::VARVE_ISA
