#pragma once

#include "kernels/cpu/vector/slice.h"

// The layouts are described in kernels/quant/iq_formats.h.
namespace varve::cpu::VARVE_ISA {

// Gives each byte, which has seven sign bits, its eighth.
VARVE_INLINE Words with_even_signs(Words sevens) {
  const Words parities = byte_table(0x8000008000808000, 0x0080800080000080);
  return sevens | shuffle_bytes(parities, byte_fields(sevens ^ (sevens >> 4), 0, 4));
}

// From four fields of seven bits.
VARVE_INLINE Words unpack_signs(Words fields) {
  const Words pairs = (fields & 0x3FFF) | ((fields << 2) & 0x3FFF0000);
  return with_even_signs((pairs & 0x007F007F) | ((pairs << 1) & 0x7F007F00));
}

// 2n + 1 for the low bits n.
VARVE_INLINE Floats odd_scale(Words bits, uint32_t mask = 15) {
  return to_floats(2 * (bits & mask) + 1);
}

// Word `word` of a group, from its magnitudes plus kBias.
template <int32_t kBias>
VARVE_INLINE Words apply_signs(Words positive, Words signs, int32_t word) {
  return select_by_bits(signs, word, uint8_t{2 * kBias} - Bytes(positive), Bytes(positive));
}

template <TensorType kType>
struct Iq2Layout : SliceLayout<kType, 64, 64 + 43> {
  // Words 2i and 2i + 1, from a grid's entries.
  VARVE_INLINE static void expand(Words entries, Words signs, int32_t i, Slice& slice) {
    const Words magnitudes = byte_table(0x2B1908 + 64 * 0x010101);
    VARVE_UNROLL
    for (int32_t word = 2 * i; word < 2 * i + 2; ++word) {
      const Words positive = shuffle_bytes(magnitudes, byte_fields(entries, word % 2 * 4, 2));
      slice.words[word] = apply_signs<64>(positive, signs, word);
    }
  }

  VARVE_INLINE static void set_half_scales(Words nibbles, Slice& slice) {
    slice.half_scales[0] = odd_scale(nibbles);
    slice.half_scales[1] = odd_scale(nibbles >> 4);
  }
};

template <>
struct Unpacker<TensorType::iq2_xxs> : Iq2Layout<TensorType::iq2_xxs> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    const Words indices = pick<Every<8>>(blocks + 2);
    const Words fields = pick<Every<8>>(blocks + 6);
    slice.scale = block_scale(blocks) * 0.125F * odd_scale(fields >> 28);
    const Words signs = unpack_signs(fields);
    VARVE_UNROLL
    for (int32_t i = 0; i < 4; ++i) {
      expand(gather(quant::iq2_xxs_grid(), (indices >> (8 * i)) & 255), signs, i, slice);
    }
  }
};

template <>
struct Unpacker<TensorType::iq2_xs> : Iq2Layout<TensorType::iq2_xs> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    slice.scale = block_scale(blocks) * 0.125F;
    set_half_scales(pick<Every<1>>(blocks + 66), slice);
    const Words codes[2] = {pick<Every<8>>(blocks + 2), pick<Every<8>>(blocks + 6)};
    const Words first = lane_numbers() % 4 * 4 * kEachByte;
    const Words tops =
        shuffle_bytes(codes[0], first + 0x80800301) | shuffle_bytes(codes[1], first + 0x03018080);
    const Words signs = with_even_signs(byte_fields(tops, 1, 7));
    VARVE_UNROLL
    for (int32_t i = 0; i < 4; ++i) {
      expand(gather(quant::iq2_xs_grid(), (codes[i / 2] >> (i % 2 * 16)) & 511), signs, i, slice);
    }
  }
};

template <>
struct Unpacker<TensorType::iq2_s> : Iq2Layout<TensorType::iq2_s> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    slice.scale = block_scale(blocks) * 0.125F;
    set_half_scales(pick<Every<1>>(blocks + 74), slice);
    const Words indices = pick<Every<4>>(blocks + 2);
    const Words signs = pick<Every<4>>(blocks + 34);
    const Words tops = pick<Every<1>>(blocks + 66);
    VARVE_UNROLL
    for (int32_t i = 0; i < 4; ++i) {
      const Words at = ((indices >> (8 * i)) & 255) | ((tops << (8 - 2 * i)) & 0x300);
      expand(gather(quant::iq2_s_grid(), at), signs, i, slice);
    }
  }
};

template <>
struct Unpacker<TensorType::iq3_xxs> : SliceLayout<TensorType::iq3_xxs, 64, 64 + 62> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    const Words indices[2] = {pick<Every<8>>(blocks + 2), pick<Every<8>>(blocks + 6)};
    const Words fields = pick<Every<4>>(blocks + 66);
    slice.scale = block_scale(blocks) * 0.25F * odd_scale(fields >> 28);
    const Words signs = unpack_signs(fields);
    VARVE_UNROLL
    for (int32_t i = 0; i < kGroupWords; ++i) {
      const Words magnitudes = gather(quant::iq3_xxs_grid(), (indices[i / 4] >> (i % 4 * 8)) & 255);
      slice.words[i] = apply_signs<kBias>(magnitudes + kBias * kEachByte, signs, i);
    }
  }
};

template <>
struct Unpacker<TensorType::iq3_s> : SliceLayout<TensorType::iq3_s, 16, 31> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    const Words indices[2] = {pick<Every<8>>(blocks + 2), pick<Every<8>>(blocks + 6)};
    const Words tops = pick<Every<1>>(blocks + 66);
    const Words signs = pick<Every<4>>(blocks + 74);
    slice.scale =
        block_scale(blocks) * odd_scale(block_word(blocks + 106) >> (4 * group_numbers()));
    VARVE_UNROLL
    for (int32_t i = 0; i < kGroupWords; ++i) {
      const Words at = ((indices[i / 4] >> (i % 4 * 8)) & 255) | ((tops << (8 - i)) & 0x100);
      slice.words[i] =
          apply_signs<kBias>(gather(quant::iq3_s_grid(), at) + kBias * kEachByte, signs, i);
    }
  }
};

template <>
struct Unpacker<TensorType::iq1_m> : SliceLayout<TensorType::iq1_m, 9, 18> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    const Words group = group_numbers();
    const Words low = block_word(blocks + kScaleAt);
    const Words high = block_word(blocks + kScaleAt + 4);
    const Words nibbles = ((low >> 12) & 0x000F000F) | ((high >> 4) & 0x0F000F00);
    slice.scale = from_low_f16(nibbles | (nibbles >> 12)) * 0.125F;
    const Words scales = (group < 4 ? low : high) >> ((group & 2) * 8 + group % 2 * 6);
    slice.half_scales[0] = odd_scale(scales, 7);
    slice.half_scales[1] = odd_scale(scales >> 3, 7);

    const Words indices = pick<Every<4>>(blocks);
    const Words tops = pick<Every<2>>(blocks + 32);
    // Levels 0 to 2 shifted up, and with bit 3 set, shifted down.
    const Words values = byte_table(0x120A02, 0x100800);
    VARVE_UNROLL
    for (int32_t i = 0; i < 4; ++i) {
      const Words top = tops >> (4 * i);
      const Words entries =
          gather(quant::iq1_grid(), ((indices >> (8 * i)) & 255) | ((top << 8) & 0x700));
      const Words down = shuffle_bytes(top & 8, lane_numbers() % 4 * 4 * kEachByte);
      slice.words[2 * i] = shuffle_bytes(values, byte_fields(entries, 0, 2) | down);
      slice.words[2 * i + 1] = shuffle_bytes(values, byte_fields(entries, 4, 2) | down);
    }
  }
};

template <class Spacing>
VARVE_INLINE void load_iq4(const uint8_t* nibbles, Words* words) {
  const Words values =
      byte_table(quant::kIq4LowValues, quant::kIq4HighValues) ^ (kFullRangeBias * kEachByte);
  load_nibbles<Spacing>(nibbles, words);
  VARVE_UNROLL
  for (int32_t i = 0; i < kGroupWords; ++i) words[i] = shuffle_bytes(values, words[i]);
}

template <>
struct Unpacker<TensorType::iq4_nl> : SliceLayout<TensorType::iq4_nl, kFullRangeBias, 255> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    slice.scale = block_scale(blocks);
    load_iq4<Every<0>>(blocks + 2, slice.words);
  }
};

template <>
struct Unpacker<TensorType::iq4_xs> : SliceLayout<TensorType::iq4_xs, kFullRangeBias, 255> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    const Words high = (block_word(blocks) >> (12 + 2 * group_numbers())) & 48;
    const Words low = (block_word(blocks + 4) >> (4 * group_numbers())) & 15;
    slice.scale = block_scale(blocks) * (to_floats(low | high) - 32);
    load_iq4<Every<16>>(blocks + 8, slice.words);
  }
};

}  // namespace varve::cpu::VARVE_ISA
