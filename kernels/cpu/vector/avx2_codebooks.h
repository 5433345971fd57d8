// The codebook look-up (codebook.h) for AVX2. Gather instructions are slow on most processors that
// have only AVX2, so the entries are fetched by the integer units, which are otherwise idle, a step
// ahead of the vector units. A weight's level and its flag then meet in a nibble, by which a byte
// shuffle finds its value.
//
// It is tuned on Zen 3, where those scalar loads set the pace for one token.
#pragma once

#include "kernels/cpu/vector/codebook.h"

namespace varve::cpu::avx2 {

// avx512_codebooks.h says what these do.
template <int32_t kFirst>
VARVE_INLINE Words with_even_signs(Words bytes) {
  const Words sevens = kFirst == 0 ? bytes : byte_fields(bytes, kFirst, 7);
  const Words parities = byte_table(0x8000008000808000, 0x0080800080000080);
  return sevens | shuffle_bytes(parities, byte_fields(sevens ^ (sevens >> 4), 0, 4));
}

VARVE_INLINE Words unpack_signs(Words fields) {
  const Words pairs =
      Words(_mm256_blend_epi16(__m256i(fields), __m256i(fields << 2), 0xAA)) & 0x3FFF3FFF;
  return with_even_signs<0>(pairs + (pairs & 0x3F803F80));
}

// As narrow as it can be: Zen 3 reads a table of more than 4 KiB a third slower.
template <class Book>
using Spaced = std::conditional_t<Book::kWeights == 8, uint32_t, uint64_t>;

// Each entry's levels in bytes that are mostly zero, so that reading it from a little earlier
// shifts it for free. Eight levels fill the low two bytes. Of four, the even ones are the nibbles
// of byte 0, and the odd ones those of byte 4.
template <class Book>
inline constexpr auto kSpacedEntries = [] {
  std::array<Spaced<Book>, Book::kSize + 1> entries{};
  for (int32_t entry = 0; entry < Book::kSize; ++entry) {
    for (int32_t i = 0; i < Book::kWeights; ++i) {
      const int32_t bit = Book::kWeights == 8 ? 2 * i : i % 2 * 32 + i / 2 * 4;
      entries[entry + 1] |= Spaced<Book>{Book::level(entry, i)} << bit;
    }
  }
  return entries;
}();

// `levels` has those of words kWord and kWord + 2 of a half in its nibbles, and `flags` has four in
// each byte.
template <class Book, int32_t kWord>
VARVE_INLINE void expand_nibbles(Words levels, Words flags, Words* words) {
  static constexpr int32_t kFlag = Book::kWeights == 8 ? 4 : 8;
  const Words values =
      byte_pattern<[](int32_t i) { return Book::value(i % kFlag, (i & kFlag) != 0); }>();
  const Words placed_flags = byte_pattern<[](int32_t i) {
    return ((i >> kWord & 1) + (i >> (kWord + 2) & 1) * 16) * kFlag;
  }>();
  const Words nibbles = levels | shuffle_bytes(placed_flags, flags);
  // A shuffle ignores bits 4 to 6, so nibbles of three bits need no mask.
  const uint32_t mask = kFlag == 8 ? 15 * kEachByte : ~0U;
  words[kWord] = shuffle_bytes(values, nibbles & mask);
  words[kWord + 2] = shuffle_bytes(values, (nibbles >> 4) & mask);
}

// Each step reads what the one before it has stored, which takes a while.
inline constexpr bool kCodebooksLookAhead = true;

template <class Book>
class LookUp {
 public:
  VARVE_INLINE void note(const AllIndices<Book>& all) {
    VARVE_UNROLL
    for (size_t i = 0; i < kSets; ++i) {
      store(index_pairs_ + 2 * i * kWidth,
            _mm256_unpacklo_epi8(__m256i(all[i].low), __m256i(all[i].high)));
      store(index_pairs_ + (2 * i + 1) * kWidth,
            _mm256_unpackhi_epi8(__m256i(all[i].low), __m256i(all[i].high)));
    }
  }

  VARVE_INLINE void fetch() {
    const auto* table = reinterpret_cast<const uint8_t*>(&kSpacedEntries<Book>[1]);
    LookUp* self = this;
    asm volatile("" : "+r"(self));  // or a crowded caller loads it from the stack for every entry
    VARVE_UNROLL
    for (size_t at = 0; at < kSets * kInSet; ++at) {
      Spaced<Book> joined = 0;
      VARVE_UNROLL
      for (size_t i = 0; i < kJoined; ++i) {
        // Loads set the pace, so one brings two indices.
        const size_t index = self->index_pairs_[(at * kJoined + i) / 2] >> (i % 2 * 16) & 0xFFFF;
        joined |= load<Spaced<Book>>(table + sizeof joined * index - i * Book::kWeights / 4);
      }
      asm("" : "+r"(joined));  // or the compiler moves them into a vector, which is slower
      self->entries_[at] = joined;
    }
  }

  VARVE_INLINE void expand(Words flags, Words* words) const {
    const auto lows = __m256i(byte_fields(flags, 0, 4));
    const auto highs = __m256i(byte_fields(flags, 4, 4));
    const auto fours = split_pairs(Floats(_mm256_unpacklo_epi8(lows, highs)),
                                   Floats(_mm256_unpackhi_epi8(lows, highs)));
    VARVE_UNROLL
    for (int32_t half = 0; half < 2; ++half) {
      const Spaced<Book>* set = entries_ + half % kSets * kInSet;
      auto levels = split_pairs(load<Floats>(set), load<Floats>(set + kInSet / 2));
      if constexpr (kSets == 1)
        levels = {levels[half] & 0x33333333, (levels[half] >> 2) & 0x33333333};
      expand_nibbles<Book, 0>(levels[0], fours[half], words + 4 * half);
      expand_nibbles<Book, 1>(levels[1], fours[half], words + 4 * half);
    }
  }

 private:
  static constexpr size_t kSets = 8 / Book::kWeights;
  static constexpr size_t kJoined = sizeof(Spaced<Book>) / 2;  // entries
  static constexpr size_t kInSet = 4 * kWidth / kJoined;

  // Of each set, the four of lanes 0, 1, 4 and 5, then of 2, 3, 6 and 7.
  alignas(32) uint32_t index_pairs_[kSets * kWidth * 2];
  alignas(32) Spaced<Book> entries_[kSets * kInSet];
};

}  // namespace varve::cpu::avx2
