// A faster product for Q8_0 and IQ4_NL with one input. Their weights are whole bytes, or become so
// by one shuffle, and transposing those takes longer than multiplying them. So they are multiplied
// as they lie, and the sums are transposed instead. A vector owns a "quarter" of a chunk, which is
// four groups, of each of two or four rows. No byte past those rows is read.
#pragma once

#include "kernels/cpu/vector/slice.h"

namespace varve::cpu::VARVE_ISA::quarters {

inline constexpr int32_t kRows = kWidth / 4;
inline constexpr int32_t kColumns = 4 * quant::kGroupSize;

// The same place in kRows rows of weights.
struct Rows {
  const uint8_t* first;
  int64_t stride;

  VARVE_INLINE const uint8_t* operator[](int32_t row) const { return first + row * stride; }
  VARVE_INLINE Rows operator+(int32_t bytes) const { return {first + bytes, stride}; }
};

}  // namespace varve::cpu::VARVE_ISA::quarters
