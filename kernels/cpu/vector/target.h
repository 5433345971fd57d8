#pragma once

// The code in this folder is compiled once for each instruction set, into namespace VARVE_ISA, and
// between VARVE_BEGIN_TARGET and VARVE_END_TARGET. It includes nothing from outside the folder but
// through this file, which comes first. So every inline function that it shares with the rest of
// the program is compiled for the baseline processor, whichever copy the linker keeps.

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "kernels/cpu/routines.h"
#include "kernels/quant/formats.h"
#include "kernels/sampling_math.h"

#define VARVE_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define VARVE_BEGIN_TARGET(features) \
  VARVE_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define VARVE_END_TARGET VARVE_PRAGMA(clang attribute pop)
#else
// GCC 12 warns about the undefined vectors in its own intrinsics.
#define VARVE_BEGIN_TARGET(features)                           \
  VARVE_PRAGMA(GCC diagnostic ignored "-Wmaybe-uninitialized") \
  VARVE_PRAGMA(GCC diagnostic ignored "-Wuninitialized")       \
  VARVE_PRAGMA(GCC push_options) VARVE_PRAGMA(GCC target(features))
#define VARVE_END_TARGET VARVE_PRAGMA(GCC pop_options)
#endif

// Arrays of vectors stay in registers only if the loops over them are unrolled.
#define VARVE_UNROLL VARVE_PRAGMA(GCC unroll 16)
#define VARVE_INLINE [[gnu::always_inline]] inline

namespace varve::cpu {

// How to fetch a word for each of `kCount` lanes by shuffling a few loads of `kWindowBytes`.
template <int32_t kCount, int32_t kWindowBytes>
struct PickPlan {
  int32_t windows = 0;
  int32_t starts[kCount] = {};     // of each window
  int32_t window_of[kCount] = {};  // each lane
  int32_t within[kCount] = {};     // each lane's offset in its window
  bool word_aligned = true;

  // Offsets never fall from one lane to the next.
  constexpr PickPlan(int32_t (*offset_of)(int32_t), int32_t first_lane) {
    for (int32_t lane = 0; lane < kCount; ++lane) {
      const int32_t offset = offset_of(first_lane + lane);
      if (windows == 0 || offset + 4 > starts[windows - 1] + kWindowBytes)
        starts[windows++] = offset;
      window_of[lane] = windows - 1;
      within[lane] = offset - starts[windows - 1];
      word_aligned = word_aligned && within[lane] % 4 == 0;
    }
  }

  // The four byte indices of a lane's word.
  constexpr uint32_t byte_indices(int32_t lane) const {
    return within[lane] * quant::kEachByte + 0x03020100;
  }
};

}  // namespace varve::cpu
