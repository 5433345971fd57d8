// Unpacks the formats with one scale to a block into a Slice, a group in each lane.
// kernels/quant/plain_formats.h describes the layouts.
#pragma once

#include "kernels/cpu/vector/slice.h"

namespace varve::cpu::VARVE_ISA {

template <>
struct Unpacker<TensorType::q8_0> : SliceLayout<TensorType::q8_0, kFullRangeBias, 255> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    slice.scale = block_scale(blocks);
    load_transposed<Every<0>>(blocks + 2, slice.words);
    load_transposed<Every<0>>(blocks + 18, slice.words + 4);
    VARVE_UNROLL
    for (Words& word : slice.words) word ^= kEachByte * kBias;
  }
};

template <>
struct Unpacker<TensorType::q4_0> : SliceLayout<TensorType::q4_0, 8, 15> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    slice.scale = block_scale(blocks);
    load_nibbles<Every<0>>(blocks + 2, slice.words);
  }
};

template <>
struct Unpacker<TensorType::q4_1> : SliceLayout<TensorType::q4_1, 0, 15> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    const Words scales = block_word(blocks);
    slice.scale = from_low_f16(scales);
    slice.offset = from_low_f16(scales >> 16);
    load_nibbles<Every<0>>(blocks + 4, slice.words);
  }
};

template <>
struct Unpacker<TensorType::mxfp4> : SliceLayout<TensorType::mxfp4, 12, 24> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    const Words exponent = block_word(blocks) & 255;
    slice.scale = Floats(Ints(exponent) < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
    look_up_nibbles<Every<0>, Table, kBias>(blocks + 1, slice.words);
  }
};

template <class Spacing>
VARVE_INLINE void load_five_bits(const uint8_t* nibbles, Words fifths, Words* words) {
  load_nibbles<Spacing>(nibbles, words);
  VARVE_UNROLL
  for (int32_t i = 0; i < kGroupWords; ++i) {
    words[i] = add_by_bits(words[i], 16, fifths, i);
  }
}

template <>
struct Unpacker<TensorType::q5_0> : SliceLayout<TensorType::q5_0, 16, 31> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    slice.scale = block_scale(blocks);
    load_five_bits<Every<0>>(blocks + 6, block_word(blocks + 2), slice.words);
  }
};

template <>
struct Unpacker<TensorType::q5_1> : SliceLayout<TensorType::q5_1, 0, 31> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    const auto [scales, fifths] = pick_pairs<Every<0>>(blocks);
    slice.scale = from_low_f16(scales);
    slice.offset = from_low_f16(scales >> 16);
    load_five_bits<Every<0>>(blocks + 8, fifths, slice.words);
  }
};

template <>
struct Unpacker<TensorType::q2_0> : SliceLayout<TensorType::q2_0, 1, 3> {
  static constexpr bool kStrided = true;

  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    slice.scale = block_scale(blocks);
    const auto halves = pick_pairs<Every<8>>(blocks + 2);
    VARVE_UNROLL
    for (int32_t i = 0; i < kGroupWords; ++i)
      slice.words[i] = byte_fields(halves[i / 4], 2 * (i % 4), 2);
  }
};

}  // namespace varve::cpu::VARVE_ISA
