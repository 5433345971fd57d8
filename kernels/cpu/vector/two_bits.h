// A faster product for Q2_0 with up to three inputs. Its weights are so small that arithmetic, not
// RAM, sets the pace, and the experts of most published files have some. So each instruction set
// has its own multiply_four(), for four rows of weights, with a group in each lane. It reads no
// byte outside the rows.
#pragma once

#include "kernels/cpu/vector/lanes.h"
#include "kernels/cpu/vector/prefetch.h"

namespace varve::cpu::VARVE_ISA::two_bits {

inline constexpr int32_t kRows = 4;
// With more, the general form is as fast.
inline constexpr int32_t kMostInputs = 3;
inline constexpr int32_t kBlockBytes = 18;  // an F16 scale, and two groups of eight bytes
inline constexpr int32_t kChunkBytes = 8 * kBlockBytes;

// Loads a field of the input for the ends of several rows.
struct FirstFourRepeated {
  VARVE_INLINE Floats operator()(const void* field) const { return repeat_four(field); }
};

// The shape of four rows, and how far ahead their successors are fetched: not at all past the
// matrix's end, where another thread's rows begin.
struct Walk {
  int64_t stride = 0;
  int32_t chunks = 0;
  bool has_ends = false;  // four more groups
  int64_t near = 0;
  int64_t far = 0;

  template <int32_t kBytes>
  VARVE_INLINE void fetch(const uint8_t* at) const {
    if constexpr (kParts == 1) prefetch<kBytes, first_level>(at, near);
    prefetch<kBytes>(at, far);
  }
};

}  // namespace varve::cpu::VARVE_ISA::two_bits
