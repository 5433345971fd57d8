// Interleaves the instructions of independent products: two tokens, or the halves of a Q2_0 chunk.
// Two at a time save about a tenth on Zen 3, and four save no more.
#pragma once

#include "kernels/cpu/vector/types.h"

namespace varve::cpu::avx2 {

// A vector for each of a few independent products. A step is taken for all of them before the next
// for any. Left alone, the compiler finishes one product first, which fills the core's queues with
// instructions that wait for each other.
template <size_t kCount>
class InStep {
 public:
  InStep() = default;
  VARVE_INLINE explicit InStep(auto value_of) {
    VARVE_UNROLL
    for (size_t i = 0; i < kCount; ++i) values_[i] = here(__m256i(value_of(i)));
  }

  VARVE_INLINE __m256i operator[](size_t i) const { return values_[i]; }

  // Keeps a value from being worked out earlier or later.
  VARVE_INLINE static __m256i here(__m256i value) {
    if constexpr (kCount > 1) asm volatile("" : "+x"(value));
    return value;
  }

 private:
  __m256i values_[kCount];
};

}  // namespace varve::cpu::avx2
