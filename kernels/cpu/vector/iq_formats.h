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

// A grid as look_up() wants it: entries of kWords * 4 levels, which stand for kValues.
template <const auto& kGrid, int32_t kEntryWords, int32_t kBias, int32_t... kValues>
struct Codebook {
  static constexpr int32_t kSize = std::size(kGrid.entries);
  static constexpr int32_t kWords = kEntryWords;
  static constexpr int32_t kByLevel[8] = {kValues...};

  static constexpr uint8_t value(int32_t level) { return kBias + kByLevel[level]; }
  static constexpr int32_t level(int32_t entry, int32_t i) {
    const int32_t byte = (kGrid.entries[entry] >> (i % 4 * 8)) & 255;
    if (kWords == 2) return (byte >> (i / 4 * 4)) & 15;
    return std::find(kByLevel, kByLevel + 8, byte) - kByLevel;
  }
};

// Of words that hold magnitudes plus kBias.
template <int32_t kBias>
VARVE_INLINE void apply_signs(Words signs, Words* words) {
  VARVE_UNROLL
  for (int32_t i = 0; i < kGroupWords; ++i) {
    words[i] = select_by_bits(signs, i, uint8_t{2 * kBias} - Bytes(words[i]), Bytes(words[i]));
  }
}

// Moves bytes within each lane; an index of 0x80 gives zero.
VARVE_INLINE Words reorder_bytes(Words words, uint32_t indices) {
  return shuffle_bytes(words, lane_numbers() % 4 * 4 * kEachByte + indices);
}

template <TensorType kType, const auto& kGrid>
struct Iq2Layout : SliceLayout<kType, 64, 64 + 43> {
  VARVE_INLINE static void expand(Words low, Words high, Words signs, Slice& slice) {
    look_up<Codebook<kGrid, 2, 64, 8, 25, 43>>(low, high, slice.words);
    apply_signs<64>(signs, slice.words);
  }

  VARVE_INLINE static void set_half_scales(Words nibbles, Slice& slice) {
    slice.half_scales[0] = odd_scale(nibbles);
    slice.half_scales[1] = odd_scale(nibbles >> 4);
  }
};

template <>
struct Unpacker<TensorType::iq2_xxs> : Iq2Layout<TensorType::iq2_xxs, quant::kIq2XxsGrid> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    const Words fields = pick<Every<8>>(blocks + 6);
    slice.scale = block_scale(blocks) * 0.125F * odd_scale(fields >> 28);
    expand(pick<Every<8>>(blocks + 2), Words{}, unpack_signs(fields), slice);
  }
};

template <>
struct Unpacker<TensorType::iq2_xs> : Iq2Layout<TensorType::iq2_xs, quant::kIq2XsGrid> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    slice.scale = block_scale(blocks) * 0.125F;
    set_half_scales(pick<Every<1>>(blocks + 66), slice);
    const Words front = pick<Every<8>>(blocks + 2);
    const Words back = pick<Every<8>>(blocks + 6);
    const Words low = reorder_bytes(front, 0x80800200) | reorder_bytes(back, 0x02008080);
    const Words high = reorder_bytes(front, 0x80800301) | reorder_bytes(back, 0x03018080);
    expand(low, high & kEachByte, with_even_signs(byte_fields(high, 1, 7)), slice);
  }
};

template <>
struct Unpacker<TensorType::iq2_s> : Iq2Layout<TensorType::iq2_s, quant::kIq2SGrid> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    slice.scale = block_scale(blocks) * 0.125F;
    set_half_scales(pick<Every<1>>(blocks + 74), slice);
    const Words tops = pick<Every<1>>(blocks + 66) & 255;
    const Words pairs = tops | (tops << 12);
    expand(pick<Every<4>>(blocks + 2), byte_fields(pairs | (pairs << 6), 0, 2),
           pick<Every<4>>(blocks + 34), slice);
  }
};

template <>
struct Unpacker<TensorType::iq3_xxs> : SliceLayout<TensorType::iq3_xxs, 64, 64 + 62> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    using Book = Codebook<quant::kIq3XxsGrid, 1, kBias, 4, 12, 20, 28, 36, 44, 52, 62>;
    const Words fields = pick<Every<4>>(blocks + 66);
    slice.scale = block_scale(blocks) * 0.25F * odd_scale(fields >> 28);
    look_up<Book>(pick<Every<8>>(blocks + 2), Words{}, slice.words);
    look_up<Book>(pick<Every<8>>(blocks + 6), Words{}, slice.words + 4);
    apply_signs<kBias>(unpack_signs(fields), slice.words);
  }
};

template <>
struct Unpacker<TensorType::iq3_s> : SliceLayout<TensorType::iq3_s, 16, 31> {
  VARVE_INLINE static void unpack(const uint8_t* blocks, Slice& slice) {
    using Book = Codebook<quant::kIq3SGrid, 1, kBias, 1, 3, 5, 7, 9, 11, 13, 15>;
    slice.scale =
        block_scale(blocks) * odd_scale(block_word(blocks + 106) >> (4 * group_numbers()));
    const Words tops = pick<Every<1>>(blocks + 66);
    VARVE_UNROLL
    for (int32_t half = 0; half < 2; ++half) {
      const Words high = select_by_bits(tops, half, Bytes{} + 1, Bytes{});
      look_up<Book>(pick<Every<8>>(blocks + 2 + 4 * half), high, slice.words + 4 * half);
    }
    apply_signs<kBias>(pick<Every<4>>(blocks + 74), slice.words);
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

    const Words pairs = reorder_bytes(pick<Every<2>>(blocks + 32), 0x80018000);
    const Words tops = pairs | (pairs << 4);
    look_up<Codebook<quant::kIq1Grid, 2, kBias, -7, 1, 9>>(pick<Every<4>>(blocks),
                                                           byte_fields(tops, 0, 3), slice.words);
    // Those values are shifted up by 1; a nibble's last bit asks for down instead.
    const Words downs = (tops >> 2) & (2 * kEachByte);
    VARVE_UNROLL
    for (int32_t i = 0; i < kGroupWords; ++i)
      slice.words[i] -= reorder_bytes(downs, i / 2 * kEachByte);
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
