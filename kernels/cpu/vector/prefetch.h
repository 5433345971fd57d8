// Software prefetching of weights, which decides how fast one token goes through a matrix in RAM. A
// longer distance helps one core alone but not many, since it reads further into the rows of other
// threads.
#pragma once

#include "kernels/cpu/vector/types.h"

namespace varve::cpu::VARVE_ISA {

// One core's own prefetchers do not keep enough reads in flight to use its share of the bandwidth.
inline constexpr int32_t kPrefetchBytes = 4096;

// Unaligned loads of 64 bytes span two lines, and Intel's cores wait for very few of those at once.
// So what they read is also brought to the first level, shortly before. Four times as early
// gains nothing there, and costs Zen 5 a tenth.
inline constexpr int32_t kShortlyBeforeBytes = 256;
enum CacheLevel : int32_t { second_level = 2, first_level = 3 };

template <int32_t kBytes, CacheLevel kLevel = second_level>
VARVE_INLINE void prefetch(const void* start, int64_t distance) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(start) + distance;
  VARVE_UNROLL
  for (int32_t at = 0; at < kBytes; at += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the end of the object
    __builtin_prefetch(reinterpret_cast<const void*>(address + at), 0, kLevel);
  }
}

// For bytes that are read in the order of their addresses.
template <int32_t kBytes>
VARVE_INLINE void prefetch_ahead_of(const void* start) {
  prefetch<kBytes>(start, kPrefetchBytes);
  if constexpr (kParts == 1) prefetch<kBytes, first_level>(start, kShortlyBeforeBytes);
}

// A mapped file has small pages, and looking one up takes about as long as reading it. So the first
// line of each is asked for well before the rest.
class PagesAhead {
 public:
  explicit PagesAhead(const void* start)
      : start_(start), next_(kPageBytes - reinterpret_cast<uintptr_t>(start) % kPageBytes) {}

  // Before the bytes up to this offset from the start are read.
  VARVE_INLINE void reach(int64_t offset) {
    for (; next_ < offset + kAheadBytes; next_ += kPageBytes) prefetch<1>(start_, next_);
  }

 private:
  static constexpr int64_t kPageBytes = 4096;
  static constexpr int64_t kAheadBytes = 4 * kPageBytes;

  const void* start_;
  int64_t next_;
};

}  // namespace varve::cpu::VARVE_ISA
