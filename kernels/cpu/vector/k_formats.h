// Unpacks Q2_K to Q6_K into a Slice, a group in each lane. kernels/quant/k_formats.h describes the
// layouts.
#pragma once

#include "kernels/cpu/vector/slice.h"

namespace varve::cpu::VARVE_ISA {

template <>
struct Unpacker<TensorType::q2_k> : SliceLayout<TensorType::q2_k, 0, 3> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    slice.scale = block_scale(blocks);
    slice.offset = -block_scale<1>(blocks);
    const Words pairs = pick<Every<2>>(blocks);
    slice.half_scales[0] = to_half_scales(Ints(pairs & 15));
    slice.half_scales[1] = to_half_scales(Ints((pairs >> 8) & 15));
    slice.half_offsets = ((pairs << 12) & 0x000F0000) | ((pairs >> 12) & 15);
    VARVE_UNROLL
    for (int32_t i = 0; i < kGroupWords; ++i) {
      slice.words[i] =
          byte_fields(pick<Every<32, 4>>(blocks + 16 + 4 * i), group_numbers() % 4 * 2, 2);
    }
  }
};

template <>
struct Unpacker<TensorType::q3_k> : SliceLayout<TensorType::q3_k, 4, 7> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    const Words group = group_numbers();
    slice.scale = block_scale(blocks);
    // Both halves' scales are neighbours, in the low two bytes.
    const Words lows = (group & 2) == 0 ? block_word(blocks + 96) : block_word(blocks + 100);
    const Words scales = byte_fields(lows, group % 2 * 16 + group / 4 * 4, 4) |
                         byte_fields(block_word(blocks + 104), group % 2 * 16 + group / 2 * 2, 2)
                             << 4;
    slice.half_scales[0] = to_half_scales(Ints(scales & 255) - 32);
    slice.half_scales[1] = to_half_scales(Ints((scales >> 8) & 255) - 32);
    VARVE_UNROLL
    for (int32_t i = 0; i < kGroupWords; ++i) {
      slice.words[i] = byte_fields(pick<Every<32, 4>>(blocks + 32 + 4 * i), group % 4 * 2, 2) |
                       byte_fields(block_word(blocks + 4 * i), group, 1) << 2;
    }
  }
};

template <TensorType kType, int32_t kLargest>
struct NibblesWithMinima : SliceLayout<kType, 0, kLargest> {
  using Layout = SliceLayout<kType, 0, kLargest>;

  VARVE_INLINE static void unpack_nibbles(const uint8_t* blocks, const uint8_t* nibbles,
                                          Slice& slice) {
    const Words group = Layout::group_numbers();
    // A group's scale takes shape in byte 0 of its lane, and its minimum in byte 2.
    const auto head = Words(load_fours<typename Layout::template Every<0>, 0>(blocks));
    const Words own = group % 4 * 0x00010001 + 0x80088004;
    const Words lows = shuffle_bytes(head, group < 4 ? own : group * 0x00010001 + 0x80088008);
    const Words tops = shuffle_bytes(head, group < 4 ? ~Words{} : own);
    const Words both = (lows & (group < 4 ? Words{} + 0x003F003F : Words{} + 15)) |
                       ((lows >> 4) & (group < 4 ? Words{} : Words{} + 0x000F0000)) |
                       ((tops >> 2) & 0x00300030);
    slice.scale = Layout::block_scale(blocks) * to_floats(both & 63);
    slice.offset = -(Layout::template block_scale<1>(blocks) * to_floats(both >> 16));

    // Each two groups share 32 bytes.
    using Pairs = typename Layout::template Every<32, 2>;
    VARVE_UNROLL
    for (int32_t half = 0; half < 2; ++half) {
      const Floats first = load_fours<Pairs, 0>(nibbles + 16 * half);
      const Floats second = load_fours<Pairs, 2>(nibbles + 16 * half);
      const Floats shared[4] = {
          shuffle_pairs<0x00>(first, second), shuffle_pairs<0x55>(first, second),
          shuffle_pairs<0xAA>(first, second), shuffle_pairs<0xFF>(first, second)};
      VARVE_UNROLL
      for (int32_t i = 0; i < 4; ++i)
        slice.words[4 * half + i] = byte_fields(Words(shared[i]), group % 2 * 4, 4);
    }
  }
};

template <>
struct Unpacker<TensorType::q4_k> : NibblesWithMinima<TensorType::q4_k, 15> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    unpack_nibbles(blocks, blocks + 16, slice);
  }
};

template <>
struct Unpacker<TensorType::q5_k> : NibblesWithMinima<TensorType::q5_k, 31> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    unpack_nibbles(blocks, blocks + 48, slice);
    VARVE_UNROLL
    for (int32_t i = 0; i < kGroupWords; ++i) {
      slice.words[i] = add_where(slice.words[i], 16, block_word(blocks + 16 + 4 * i),
                                 kEachByte << group_numbers());
    }
  }
};

template <>
struct Unpacker<TensorType::q6_k> : SliceLayout<TensorType::q6_k, 32, 63> {
  // Groups g and g + 2 share 32 bytes; the former loads the first 16, and the latter the rest.
  struct Nibbles {
    static constexpr int32_t offset(int32_t lane) {
      return Every<64, 4>::offset(lane) + lane % 2 * 32 + lane % 4 / 2 * 16;
    }
  };

  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    const Words group = group_numbers();
    slice.scale = block_scale(blocks);
    const Words scales = pick<Every<4, 2>>(blocks + 192) << (16 - group % 2 * 16);
    slice.half_scales[0] = to_half_scales(Ints(scales << 8) >> 24);
    slice.half_scales[1] = to_half_scales(Ints(scales) >> 24);
    Words shared[4];
    load_transposed<Nibbles>(blocks, shared);
    VARVE_UNROLL
    for (int32_t i = 0; i < kGroupWords; ++i) {
      const auto both = Floats(shared[i % 4]);
      const auto low =
          Words(i < 4 ? shuffle_pairs<0x44>(both, both) : shuffle_pairs<0xEE>(both, both));
      slice.words[i] = byte_fields(low, (group & 2) * 2, 4) |
                       byte_fields(pick<Every<32, 4>>(blocks + 128 + 4 * i), group % 4 * 2, 2) << 4;
    }
  }
};

}  // namespace varve::cpu::VARVE_ISA
