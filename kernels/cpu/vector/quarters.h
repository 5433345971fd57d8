#pragma once

#include "kernels/cpu/vector/slice.h"

// Q8_0 and IQ4_NL times one row of input. Their weights are whole bytes, or become so by a shuffle,
// and turning those takes longer than multiplying them. So the sums are turned instead. A vector
// has a quarter of a chunk, four groups, of each of a few rows. No byte past them is read.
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
