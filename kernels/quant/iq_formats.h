#pragma once

#include "kernels/quant/grids.h"
#include "kernels/quant/group.h"

// Formats whose codes select values from a table.
namespace varve::quant {

// Seven sign bits, and an eighth that makes the number of minus signs even.
VARVE_PORTABLE uint32_t even_signs(uint32_t bits) {
  bits &= 127;
  uint32_t parity = bits ^ (bits >> 4);
  parity ^= parity >> 2;
  parity ^= parity >> 1;
  return bits | ((parity & 1) << 7);
}

// Fills two words from an entry of an IQ2 grid, whose levels 0, 1 and 2 stand for 8, 25 and 43.
VARVE_PORTABLE void expand_iq2(uint32_t entry, uint32_t signs, uint32_t* words) {
  for (int32_t i = 0; i < 2; ++i) {
    const uint32_t levels = byte_fields(entry, 4 * i, 2);
    words[i] =
        with_signs(8 * kEachByte + 17 * levels + byte_fields(levels, 1, 1), signs >> (4 * i));
  }
}

// Two nibbles n, each standing for 2n + 1.
VARVE_PORTABLE void set_odd_half_scales(uint32_t nibbles, Group& group) {
  group.half_scales[0] = static_cast<int32_t>(2 * (nibbles & 15) + 1);
  group.half_scales[1] = static_cast<int32_t>(2 * (nibbles >> 4) + 1);
}

// Scale; per group, four grid indices and a word of 4 x 7 sign bits under a four-bit scale.
template <>
struct Format<TensorType::iq2_xxs> : BlockLayout<TensorType::iq2_xxs> {
  static VARVE_PORTABLE Group decode(auto block, int32_t index) {
    const uint32_t indices = load_u32(block + 2 + 8 * index);
    const uint32_t signs = load_u32(block + 6 + 8 * index);
    Group group;
    group.scale = load_f16(block) * 0.125F * static_cast<float>(2 * (signs >> 28) + 1);
    for (int32_t i = 0; i < 4; ++i) {
      expand_iq2(iq2_xxs_grid()[(indices >> (8 * i)) & 255], even_signs(signs >> (7 * i)),
                 group.words + 2 * i);
    }
    return group;
  }
};

// Scale, 32 codes of a nine-bit grid index under seven sign bits, 16 four-bit scales.
template <>
struct Format<TensorType::iq2_xs> : BlockLayout<TensorType::iq2_xs> {
  static constexpr bool kHasHalfScales = true;

  static VARVE_PORTABLE Group decode(auto block, int32_t index) {
    Group group;
    group.scale = load_f16(block) * 0.125F;
    set_odd_half_scales(block[66 + index], group);
    for (int32_t i = 0; i < 4; ++i) {
      const uint32_t code = load_u16(block + 2 + 8 * index + 2 * i);
      expand_iq2(iq2_xs_grid()[code & 511], even_signs(code >> 9), group.words + 2 * i);
    }
    return group;
  }
};

// Scale, 32 grid indices, 32 bytes of signs, 8 of the indices' top two bits, 16 four-bit scales.
template <>
struct Format<TensorType::iq2_s> : BlockLayout<TensorType::iq2_s> {
  static constexpr bool kHasHalfScales = true;

  static VARVE_PORTABLE Group decode(auto block, int32_t index) {
    const uint32_t indices = load_u32(block + 2 + 4 * index);
    const uint32_t signs = load_u32(block + 34 + 4 * index);
    const uint32_t tops = block[66 + index];
    Group group;
    group.scale = load_f16(block) * 0.125F;
    set_odd_half_scales(block[74 + index], group);
    for (int32_t i = 0; i < 4; ++i) {
      const uint32_t at = ((indices >> (8 * i)) & 255) | (((tops >> (2 * i)) & 3) << 8);
      expand_iq2(iq2_s_grid()[at], signs >> (8 * i), group.words + 2 * i);
    }
    return group;
  }
};

// Scale, 64 grid indices; per group, a word of 4 x 7 sign bits under a four-bit scale.
template <>
struct Format<TensorType::iq3_xxs> : BlockLayout<TensorType::iq3_xxs> {
  static VARVE_PORTABLE Group decode(auto block, int32_t index) {
    const uint32_t signs = load_u32(block + 66 + 4 * index);
    Group group;
    group.scale = load_f16(block) * 0.25F * static_cast<float>(2 * (signs >> 28) + 1);
    for (int32_t i = 0; i < kGroupWords; ++i) {
      group.words[i] = with_signs(iq3_xxs_grid()[block[2 + 8 * index + i]],
                                  even_signs(signs >> (7 * (i / 2))) >> (4 * (i % 2)));
    }
    return group;
  }
};

// Scale, 64 grid indices, 8 bytes of their ninth bits, 32 of signs, 8 four-bit scales.
template <>
struct Format<TensorType::iq3_s> : BlockLayout<TensorType::iq3_s> {
  static VARVE_PORTABLE Group decode(auto block, int32_t index) {
    const uint32_t tops = block[66 + index];
    const uint32_t signs = load_u32(block + 74 + 4 * index);
    const int32_t scale = (block[106 + index / 2] >> (4 * (index % 2))) & 15;
    Group group;
    group.scale = load_f16(block) * static_cast<float>(2 * scale + 1);
    for (int32_t i = 0; i < kGroupWords; ++i) {
      const uint32_t at = block[2 + 8 * index + i] | (((tops >> i) & 1) << 8);
      group.words[i] = with_signs(iq3_s_grid()[at], signs >> (4 * i));
    }
    return group;
  }
};

// Word `index` (0 or 1) of an entry of the IQ1 grid: its levels less 1, shifted by 1/8 up or down,
// in eighths.
VARVE_PORTABLE uint32_t iq1_word(uint32_t entry, int32_t index, bool shifts_down) {
  return bytes_minus(8 * byte_fields(entry, 4 * index, 2), shifts_down ? 9 : 7);
}

// Scale, 32 grid indices; per group, a 16-bit word of 4 x 3 more index bits, a three-bit scale and
// the sign of the shift.
template <>
struct Format<TensorType::iq1_s> : BlockLayout<TensorType::iq1_s> {
  static VARVE_PORTABLE Group decode(auto block, int32_t index) {
    const uint32_t indices = load_u32(block + 2 + 4 * index);
    const uint32_t tops = load_u16(block + 34 + 2 * index);
    Group group;
    group.scale = load_f16(block) * 0.125F * static_cast<float>(2 * ((tops >> 12) & 7) + 1);
    for (int32_t i = 0; i < kGroupWords; ++i) {
      const uint32_t at = ((indices >> (8 * (i / 2))) & 255) | (((tops >> (3 * (i / 2))) & 7) << 8);
      group.words[i] = iq1_word(iq1_grid()[at], i % 2, (tops & 0x8000) != 0);
    }
    return group;
  }
};

// 32 grid indices; 32 nibbles of three more index bits and the sign of a shift by 1/8; four 16-bit
// words, each with four three-bit scales under a quarter of the fp16 scale.
template <>
struct Format<TensorType::iq1_m> : BlockLayout<TensorType::iq1_m> {
  static constexpr bool kHasHalfScales = true;
  static constexpr int32_t kScaleAt = 48;

  static VARVE_PORTABLE float block_scale(auto block) {
    uint32_t bits = 0;
    for (int32_t i = 0; i < 4; ++i) bits |= (load_u16(block + kScaleAt + 2 * i) >> 12) << (4 * i);
    return math::from_f16(bits) * 0.125F;
  }

  static VARVE_PORTABLE Group decode(auto block, int32_t index) {
    const uint32_t scales = load_u16(block + kScaleAt + 2 * (index / 2)) >> (6 * (index % 2));
    const uint32_t tops = load_u16(block + 32 + 2 * index);
    Group group;
    group.scale = block_scale(block);
    set_odd_half_scales((scales & 7) | ((scales & 56) << 1), group);
    for (int32_t i = 0; i < kGroupWords; ++i) {
      const uint32_t top = tops >> (4 * (i / 2));
      const uint32_t entry = iq1_grid()[block[4 * index + i / 2] | ((top & 7) << 8)];
      group.words[i] = iq1_word(entry, i % 2, (top & 8) != 0);
    }
    return group;
  }
};

using Iq4Table = NibbleTable<0xF6EADDCFBFAD9881, 0x7159453526190D01>;

// Scale, 32 nibbles.
template <>
struct Format<TensorType::iq4_nl> : BlockLayout<TensorType::iq4_nl> {
  static VARVE_PORTABLE Group decode(auto block, int32_t /*index*/) {
    Group group;
    group.scale = load_f16(block);
    look_up_nibbles(Iq4Table{}, block + 2, group);
    return group;
  }
};

// Scale, the top two and the low four bits of 8 scales that count from -32, 128 bytes of nibbles.
template <>
struct Format<TensorType::iq4_xs> : BlockLayout<TensorType::iq4_xs> {
  static VARVE_PORTABLE Group decode(auto block, int32_t index) {
    const uint32_t high = (load_u16(block + 2) >> (2 * index)) & 3;
    const uint32_t low = (load_u32(block + 4) >> (4 * index)) & 15;
    Group group;
    group.scale = load_f16(block) * (static_cast<float>(low | (high << 4)) - 32);
    look_up_nibbles(Iq4Table{}, block + 8 + 16 * index, group);
    return group;
  }
};

}  // namespace varve::quant
