// The one form into which every quantised format is unpacked, and the tools for writing an
// Unpacker. One unpacker for each format serves both instruction sets, in decode and in prefill.
#pragma once

#include "kernels/cpu/vector/lanes.h"

namespace varve::cpu::VARVE_ISA {

using quant::kEachByte;
using quant::kGroupWords;

// As many consecutive quant::Groups of a row as a vector has lanes, a lane each. The bytes of
// `words` are the groups' values plus the format's kBias.
struct Slice {
  Words words[kGroupWords];
  Floats scale;
  Floats offset;              // if the format has them
  HalfScales half_scales[2];  // likewise
  Words half_offsets;         // likewise, in the order of RoundedChunk::half_sums
};

// A quantised format derives from SliceLayout, and has
//   static void unpack(const uint8_t* blocks, Slice& slice);
// which may read, but not use, up to kSliceOverreach bytes past the slice.
template <TensorType kType>
struct Unpacker;

inline constexpr int32_t kSliceOverreach = 64;

template <TensorType kType, int32_t kWordBias, int32_t kLargestByte>
struct SliceLayout : quant::Format<kType> {
  using F = quant::Format<kType>;
  static constexpr int32_t kSliceBytes = kWidth / F::kBlockGroups * F::kBlockBytes;
  static constexpr int32_t kBias = kWordBias;
  static constexpr int32_t kLargest = kLargestByte;
  static constexpr bool kStrided = false;  // see RoundedChunk::strided_words
  // See SliceWalk.
  static constexpr bool kLooksAhead = false;
  struct Ahead {};

  // A field that moves on by kStep bytes for each kSharers groups of a block.
  template <int32_t kStep, int32_t kSharers = 1>
  struct Every {
    static constexpr int32_t offset(int32_t lane) {
      return lane / F::kBlockGroups * F::kBlockBytes + lane % F::kBlockGroups / kSharers * kStep;
    }
  };

  // The word at one place in each lane's block.
  VARVE_INLINE static Words block_word(const uint8_t* at) { return pick<Every<0>>(at); }
  // The fp16 number at kScaleAt, or with kIndex = 1 the one after it.
  template <int32_t kIndex = 0>
  VARVE_INLINE static Floats block_scale(const uint8_t* blocks) {
    if constexpr (F::kBlockGroups == 1)
      return pick_f16<Every<0>>(blocks + F::kScaleAt + 2 * kIndex);
    const Words words = block_word(blocks + F::kScaleAt);
    if constexpr (F::kBlockGroups == kWidth) {
      const Floats both = load_f16(&words);  // the words are all the same
      return shuffle_pairs<0x55 * kIndex>(both, both);
    }
    return from_low_f16(words >> (16 * kIndex));
  }
  VARVE_INLINE static Words group_numbers() { return lane_numbers() % F::kBlockGroups; }
};

// The `width` bits of each byte from bit `shift` on, which may differ by lane.
VARVE_INLINE Words byte_fields(Words words, auto shift, int32_t width) {
  return (words >> shift) & (kEachByte * ((1U << width) - 1));
}

// A table of 16 bytes for shuffle_bytes().
VARVE_INLINE Words byte_table(uint64_t low, uint64_t high = 0) {
  return Words((Longs(lane_numbers()) & 2) == 0 ? low + Longs{} : high + Longs{});
}

template <class Table>
VARVE_INLINE Words byte_table() {
  return byte_table(Table::kLowValues, Table::kHighValues);
}

// Adds `amount` to byte b of `bytes` if bit 4 * word + b of its lane's `bits` is set.
VARVE_INLINE Words add_by_bits(Words bytes, uint8_t amount, Words bits, int32_t word) {
  const Words spread = shuffle_bytes(bits, (lane_numbers() % 4 * 4 + word / 2) * kEachByte);
  return add_where(bytes, amount, spread, Words{} + (0x08040201U << (4 * (word % 2))));
}

// Of 16 bytes for each lane: the low nibbles, and then the high ones.
template <class Spacing>
VARVE_INLINE void load_nibbles(const uint8_t* codes, Words* words) {
  load_transposed<Spacing>(codes, words);
  VARVE_UNROLL
  for (int32_t i = 0; i < 4; ++i) {
    words[i + 4] = byte_fields(words[i], 4, 4);
    words[i] = byte_fields(words[i], 0, 4);
  }
}

// The same, looked up in a quant::NibbleTable, plus kBias.
template <class Spacing, class Table, uint8_t kBias>
VARVE_INLINE void look_up_nibbles(const uint8_t* codes, Words* words) {
  const auto values = Words(Bytes(byte_table<Table>()) + kBias);
  load_nibbles<Spacing>(codes, words);
  VARVE_UNROLL
  for (int32_t i = 0; i < kGroupWords; ++i) words[i] = shuffle_bytes(values, words[i]);
}

}  // namespace varve::cpu::VARVE_ISA
