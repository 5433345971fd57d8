// The codebook look-up (codebook.h) for AVX-512, where shuffling through a whole codebook is faster
// than gathering from it. An entry's levels are packed into two bytes, which have a table each.
// Levels and flags then meet in the six bits by which one more shuffle finds the values.
#pragma once

#include "kernels/cpu/vector/codebook.h"

namespace varve::cpu::avx512 {

// Bit by bit: mask ? a : b
VARVE_INLINE Words merge_bits(uint8_t mask, Words a, Words b) {
  return Words(_mm512_ternarylogic_epi32(__m512i(a), __m512i(b), _mm512_set1_epi8(mask), 0xE4));
}

// Byte i of each lane gets the lane's eight bits from bit kFirst + kStep * i on. Bits from outside
// the lane are garbage.
template <int32_t kFirst, int32_t kStep>
VARVE_INLINE Words bit_fields(Words words) {
  const Words starts =
      byte_pattern<[](int32_t i) { return i / 4 % 2 * 32 + kFirst + i % 4 * kStep; }>();
  return Words(_mm512_multishift_epi64_epi8(__m512i(starts), __m512i(words)));
}

// Of bytes with seven sign bits from bit kFirst on: those, and the eighth, which is their parity.
template <int32_t kFirst>
VARVE_INLINE Words with_even_signs(Words sevens) {
  const __m512i matrix = _mm512_set1_epi64(int64_t{0x010204081020407F} << kFirst);
  return Words(_mm512_gf2p8affine_epi64_epi8(__m512i(sevens), matrix, 0));
}

// From four fields of seven bits.
VARVE_INLINE Words unpack_signs(Words fields) {
  return with_even_signs<0>(bit_fields<0, 7>(fields));
}

// Each byte gets its entry of a table of kSize bytes.
template <int32_t kSize>
VARVE_INLINE Words look_up_bytes(const uint8_t* table, Indices indices) {
  if constexpr (kSize == 256) {
    // Each shuffle replaces half of the indices, and keeps the others.
    auto bytes = __m512i(indices.low);
    const __mmask64 later = _mm512_movepi8_mask(bytes);
    bytes = _mm512_mask2_permutex2var_epi8(load<__m512i>(table), bytes, _knot_mask64(later),
                                           load<__m512i>(table + 64));
    return Words(_mm512_mask2_permutex2var_epi8(load<__m512i>(table + 128), bytes, later,
                                                load<__m512i>(table + 192)));
  } else {
    return select_bytes(indices.high, Words{} + kEachByte * (kSize / 512),
                        Bytes(look_up_bytes<kSize / 2>(table + kSize / 2, indices)),
                        Bytes(look_up_bytes<kSize / 2>(table, indices)));
  }
}

// kPlanes[0] has the first half of each entry's levels, and kPlanes[1] the rest.
template <class Book>
alignas(64) inline constexpr auto kPlanes = [] {
  std::array<std::array<uint8_t, Book::kSize>, 2> planes{};
  for (int32_t entry = 0; entry < Book::kSize; ++entry) {
    for (int32_t i = 0; i < Book::kWeights; ++i) {
      const uint32_t level = Book::level(entry, i);
      if (Book::kWeights == 8) planes[i / 4][entry] |= level << (i % 4 * 2);
      if (Book::kWeights == 4) planes[i / 2][entry] |= level << (i % 2 == 0 ? 3 : 0);
    }
  }
  return planes;
}();

// `fours` has a byte for each four of weights 16 * kHalf to 16 * kHalf + 15.
template <class Book, int32_t kHalf>
VARVE_INLINE void expand_fours(Words fours, Words flags, Words* words) {
  // By two levels in bits 0 to 3, and their flags in bits 4 and 5.
  const Words first = byte_pattern<[](int32_t i) { return Book::value(i % 4, (i & 16) != 0); }>();
  const Words second = byte_pattern<[](int32_t i) { return Book::value(i / 4 % 4, i >= 32); }>();
  const Words pairs[2] = {merge_bits(15, fours, bit_fields<16 * kHalf - 4, 4>(flags)),
                          merge_bits(15, fours >> 4, bit_fields<16 * kHalf - 2, 4>(flags))};
  VARVE_UNROLL
  for (int32_t i = 0; i < 4; ++i)
    words[4 * kHalf + i] = permute_bytes(i % 2 == 0 ? first : second, pairs[i / 2]);
}

// `levels` has those of word kWord and of the next.
template <class Book, int32_t kWord>
VARVE_INLINE void expand_pairs(Words levels, Words flags, Words* words) {
  // One level lies in bits 3 to 5 over its flag, and the other in bits 0 to 2 under its own.
  const Words first = byte_pattern<[](int32_t i) { return Book::value(i / 8, (i & 4) != 0); }>();
  const Words second = byte_pattern<[](int32_t i) { return Book::value(i % 8, (i & 8) != 0); }>();
  const Words both_flags = bit_fields<kWord / 4 * 16 + kWord % 4 - 2, 4>(flags);
  words[kWord] = permute_bytes(first, merge_bits(7, both_flags, levels));
  words[kWord + 1] = permute_bytes(second, merge_bits(7, levels, both_flags));
}

// Its steps are quicker together, in registers.
inline constexpr bool kCodebooksLookAhead = false;

template <class Book>
class LookUp {
 public:
  VARVE_INLINE void note(const AllIndices<Book>& all) { indices_ = all; }

  VARVE_INLINE void fetch() {
    VARVE_UNROLL
    for (int32_t i = 0; i < kCount; ++i)
      planes_[i] = look_up_bytes<Book::kSize>(kPlanes<Book>[i % 2].data(), indices_[i / 2]);
  }

  VARVE_INLINE void expand(Words flags, Words* words) const {
    if constexpr (Book::kWeights == 8) {
      const auto low = Floats(_mm512_unpacklo_epi8(__m512i(planes_[0]), __m512i(planes_[1])));
      const auto high = Floats(_mm512_unpackhi_epi8(__m512i(planes_[0]), __m512i(planes_[1])));
      expand_fours<Book, 0>(Words(shuffle_pairs<0x88>(low, high)), flags, words);
      expand_fours<Book, 1>(Words(shuffle_pairs<0xDD>(low, high)), flags, words);
    } else {
      expand_pairs<Book, 0>(planes_[0], flags, words);
      expand_pairs<Book, 2>(planes_[1], flags, words);
      expand_pairs<Book, 4>(planes_[2], flags, words);
      expand_pairs<Book, 6>(planes_[3], flags, words);
    }
  }

 private:
  static constexpr int32_t kCount = 16 / Book::kWeights;

  AllIndices<Book> indices_;
  Words planes_[kCount];
};

}  // namespace varve::cpu::avx512
