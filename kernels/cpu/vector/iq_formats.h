// Unpacks the IQ formats into a Slice, a group in each lane. IQ4 looks its values up in a table of
// 16, and the others in a codebook (codebook.h). kernels/quant/iq_formats.h describes the layouts.
#pragma once

#include "kernels/cpu/vector/codebook.h"

namespace varve::cpu::VARVE_ISA {

// 2n + 1 for the low bits n.
VARVE_INLINE Ints odd_number(Words bits, int32_t width) {
  return Ints(2 * (bits & ((1U << width) - 1)) + 1);
}

VARVE_INLINE Floats odd_scale(Words nibble) { return to_floats(odd_number(nibble, 4)); }

VARVE_INLINE void set_odd_half_scales(Words fields, int32_t width, Slice& slice) {
  slice.half_scales[0] = to_half_scales(odd_number(fields, width));
  slice.half_scales[1] = to_half_scales(odd_number(fields >> width, width));
}

// Moves bytes within each lane; an index of 0x80 gives zero.
VARVE_INLINE Words reorder_bytes(Words words, uint32_t indices) {
  return shuffle_bytes(words, lane_numbers() % 4 * 4 * kEachByte + indices);
}

// The Unpacker of such a format has indices(), flags() and unpack_scales().
template <TensorType kType, class Book>
struct CodebookLayout : SliceLayout<kType, Book::kBias, 2 * Book::kBias> {
  static constexpr bool kStrided = true;
  static constexpr bool kLooksAhead = kCodebooksLookAhead;
  using Ahead = LookUp<Book>;
  using SliceIndices = AllIndices<Book>;

  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    LookUp<Book> look_up;
    look_up.note(Unpacker<kType>::indices(blocks));
    look_up.fetch();
    look_up.expand(Unpacker<kType>::flags(blocks), slice.words);
    Unpacker<kType>::unpack_scales(blocks, slice);
  }
};

template <>
struct Unpacker<TensorType::iq2_xxs>
    : CodebookLayout<TensorType::iq2_xxs, Iq2Book<quant::kIq2XxsGrid>> {
  VARVE_INLINE static SliceIndices indices(const uint8_t* blocks) {
    return {Indices{pick_pairs<Every<8>>(blocks + 2)[0]}};
  }
  VARVE_INLINE static Words flags(const uint8_t* blocks) {
    return unpack_signs(pick_pairs<Every<8>>(blocks + 2)[1]);
  }
  VARVE_INLINE static void unpack_scales(const uint8_t* blocks, Slice& slice) {
    slice.scale =
        block_scale(blocks) * 0.125F * odd_scale(pick_pairs<Every<8>>(blocks + 2)[1] >> 28);
  }
};

template <>
struct Unpacker<TensorType::iq2_xs>
    : CodebookLayout<TensorType::iq2_xs, Iq2Book<quant::kIq2XsGrid>> {
  // The low (0) or the high (1) byte of each code.
  VARVE_INLINE static Words code_bytes(const uint8_t* blocks, uint32_t which) {
    const Words order = byte_table(0x0E0C0A0806040200, 0x0F0D0B0907050301);
    const auto front = Floats(shuffle_bytes(Words(load_fours<Every<8>, 0>(blocks + 2)), order));
    const auto back = Floats(shuffle_bytes(Words(load_fours<Every<8>, 2>(blocks + 2)), order));
    return Words(which == 0 ? shuffle_pairs<0x44>(front, back) : shuffle_pairs<0xEE>(front, back));
  }

  VARVE_INLINE static SliceIndices indices(const uint8_t* blocks) {
    return {Indices{code_bytes(blocks, 0), code_bytes(blocks, 1) & kEachByte}};
  }
  VARVE_INLINE static Words flags(const uint8_t* blocks) {
    return with_even_signs<1>(code_bytes(blocks, 1));
  }
  VARVE_INLINE static void unpack_scales(const uint8_t* blocks, Slice& slice) {
    slice.scale = block_scale(blocks) * 0.125F;
    set_odd_half_scales(pick<Every<1>>(blocks + 66), 4, slice);
  }
};

template <>
struct Unpacker<TensorType::iq2_s> : CodebookLayout<TensorType::iq2_s, Iq2Book<quant::kIq2SGrid>> {
  VARVE_INLINE static SliceIndices indices(const uint8_t* blocks) {
    const Words tops = pick<Every<1>>(blocks + 66) & 255;
    const Words pairs = tops | (tops << 12);
    return {Indices{pick<Every<4>>(blocks + 2), byte_fields(pairs | (pairs << 6), 0, 2)}};
  }
  VARVE_INLINE static Words flags(const uint8_t* blocks) { return pick<Every<4>>(blocks + 34); }
  VARVE_INLINE static void unpack_scales(const uint8_t* blocks, Slice& slice) {
    slice.scale = block_scale(blocks) * 0.125F;
    set_odd_half_scales(pick<Every<1>>(blocks + 74), 4, slice);
  }
};

template <>
struct Unpacker<TensorType::iq3_xxs>
    : CodebookLayout<TensorType::iq3_xxs,
                     Iq3Book<quant::kIq3XxsGrid, 64, 4, 12, 20, 28, 36, 44, 52, 62>> {
  VARVE_INLINE static SliceIndices indices(const uint8_t* blocks) {
    return {Indices{pick_pairs<Every<8>>(blocks + 2)[0]},
            Indices{pick_pairs<Every<8>>(blocks + 2)[1]}};
  }
  VARVE_INLINE static Words flags(const uint8_t* blocks) {
    return unpack_signs(pick<Every<4>>(blocks + 66));
  }
  VARVE_INLINE static void unpack_scales(const uint8_t* blocks, Slice& slice) {
    slice.scale = block_scale(blocks) * 0.25F * odd_scale(pick<Every<4>>(blocks + 66) >> 28);
  }
};

template <>
struct Unpacker<TensorType::iq3_s>
    : CodebookLayout<TensorType::iq3_s, Iq3Book<quant::kIq3SGrid, 16, 1, 3, 5, 7, 9, 11, 13, 15>> {
  VARVE_INLINE static SliceIndices indices(const uint8_t* blocks) {
    const Words tops = pick<Every<1>>(blocks + 66);
    return {Indices{pick_pairs<Every<8>>(blocks + 2)[0], add_by_bits(Words{}, 1, tops, 0)},
            Indices{pick_pairs<Every<8>>(blocks + 2)[1], add_by_bits(Words{}, 1, tops, 1)}};
  }
  VARVE_INLINE static Words flags(const uint8_t* blocks) { return pick<Every<4>>(blocks + 74); }
  VARVE_INLINE static void unpack_scales(const uint8_t* blocks, Slice& slice) {
    slice.scale =
        block_scale(blocks) * odd_scale(block_word(blocks + 106) >> (4 * group_numbers()));
  }
};

template <>
struct Unpacker<TensorType::iq1_s> : CodebookLayout<TensorType::iq1_s, Iq1Book> {
  // A group's 16-bit word, in the low half.
  VARVE_INLINE static Words tops(const uint8_t* blocks) { return pick<Every<2>>(blocks + 34); }

  VARVE_INLINE static SliceIndices indices(const uint8_t* blocks) {
    const Words sixes = (tops(blocks) & 63) | ((tops(blocks) << 10) & 0x003F0000);
    return {Indices{pick<Every<4>>(blocks + 2), byte_fields(sixes | (sixes << 5), 0, 3)}};
  }
  VARVE_INLINE static Words flags(const uint8_t* blocks) {
    return Words(Ints(tops(blocks) << 16) >> 31);
  }
  VARVE_INLINE static void unpack_scales(const uint8_t* blocks, Slice& slice) {
    slice.scale = block_scale(blocks) * 0.125F * to_floats(odd_number(tops(blocks) >> 12, 3));
  }
};

template <>
struct Unpacker<TensorType::iq1_m> : CodebookLayout<TensorType::iq1_m, Iq1Book> {
  // Each entry's nibble, at the bottom of a byte.
  VARVE_INLINE static Words tops(const uint8_t* blocks) {
    const Words pairs = reorder_bytes(pick<Every<2>>(blocks + 32), 0x80018000);
    return pairs | (pairs << 4);
  }

  VARVE_INLINE static SliceIndices indices(const uint8_t* blocks) {
    return {Indices{pick<Every<4>>(blocks), byte_fields(tops(blocks), 0, 3)}};
  }
  VARVE_INLINE static Words flags(const uint8_t* blocks) {
    return add_where(Words{}, 255, tops(blocks), Words{} + 8 * kEachByte);
  }
  VARVE_INLINE static void unpack_scales(const uint8_t* blocks, Slice& slice) {
    const Words group = group_numbers();
    const Words low = block_word(blocks + kScaleAt);
    const Words high = block_word(blocks + kScaleAt + 4);
    const Words nibbles = ((low >> 12) & 0x000F000F) | ((high >> 4) & 0x0F000F00);
    slice.scale = from_low_f16(nibbles | (nibbles >> 12)) * 0.125F;
    const Words scales = (group < 4 ? low : high) >> ((group & 2) * 8 + group % 2 * 6);
    set_odd_half_scales(scales, 3, slice);
  }
};

template <>
struct Unpacker<TensorType::iq4_nl> : SliceLayout<TensorType::iq4_nl, kFullRangeBias, 255> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    slice.scale = block_scale(blocks);
    look_up_nibbles<Every<0>, quant::Iq4Table, kBias>(blocks + 2, slice.words);
  }
};

template <>
struct Unpacker<TensorType::iq4_xs> : SliceLayout<TensorType::iq4_xs, kFullRangeBias, 255> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    const Words high = (block_word(blocks) >> (12 + 2 * group_numbers())) & 48;
    const Words low = (block_word(blocks + 4) >> (4 * group_numbers())) & 15;
    slice.scale = block_scale(blocks) * (to_floats(low | high) - 32);
    look_up_nibbles<Every<16>, quant::Iq4Table, kBias>(blocks + 8, slice.words);
  }
};

}  // namespace varve::cpu::VARVE_ISA
