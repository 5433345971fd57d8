#pragma once

#include "kernels/quant/group.h"

// Floats, and the formats whose blocks have one scale.
namespace varve::quant {

template <TensorType kFormatType>
struct FloatLayout {
  static constexpr TensorType kType = kFormatType;
  static constexpr bool kQuantized = false;
  static constexpr int32_t kBytes = info_of(kFormatType).block_bytes;
};

template <>
struct Format<TensorType::f32> : FloatLayout<TensorType::f32> {
  static VARVE_PORTABLE float load(const std::byte* row, int64_t column) {
    return reinterpret_cast<const float*>(row)[column];
  }
};

template <>
struct Format<TensorType::f16> : FloatLayout<TensorType::f16> {
  static VARVE_PORTABLE float load(const std::byte* row, int64_t column) {
    return load_f16(reinterpret_cast<const uint8_t*>(row) + 2 * column);
  }
};

template <>
struct Format<TensorType::bf16> : FloatLayout<TensorType::bf16> {
  static VARVE_PORTABLE float load(const std::byte* row, int64_t column) {
    return math::from_bf16(load_u16(reinterpret_cast<const uint8_t*>(row) + 2 * column));
  }
};

// Scale, 32 int8 values.
template <>
struct Format<TensorType::q8_0> : BlockLayout<TensorType::q8_0> {
  static VARVE_PORTABLE Group decode(auto block, int32_t /*index*/) {
    Group group;
    group.scale = load_f16(block);
    for (int32_t i = 0; i < kGroupWords; ++i) group.words[i] = load_u32(block + 2 + 4 * i);
    return group;
  }
};

// Scale, 32 nibbles that count from -8.
template <>
struct Format<TensorType::q4_0> : BlockLayout<TensorType::q4_0> {
  static VARVE_PORTABLE Group decode(auto block, int32_t /*index*/) {
    Group group;
    group.scale = load_f16(block);
    for (int32_t i = 0; i < kGroupWords; ++i) {
      group.words[i] = bytes_minus(nibble_word(block + 2, i), 8);
    }
    return group;
  }
};

// Scale, offset, 32 nibbles.
template <>
struct Format<TensorType::q4_1> : BlockLayout<TensorType::q4_1> {
  static constexpr bool kHasOffset = true;

  static VARVE_PORTABLE Group decode(auto block, int32_t /*index*/) {
    Group group;
    group.scale = load_f16(block);
    group.offset = load_f16(block + 2);
    for (int32_t i = 0; i < kGroupWords; ++i) group.words[i] = nibble_word(block + 4, i);
    return group;
  }
};

// A byte e for the scale 2^(e - 127), and 32 nibbles that are floats with two bits of exponent. The
// table doubles them into integers, so the scale is halved. Blocks have no alignment.
template <>
struct Format<TensorType::mxfp4> : BlockLayout<TensorType::mxfp4> {
  using Table = NibbleTable<0x0C08060403020100, 0xF4F8FAFCFDFEFF00>;

  static VARVE_PORTABLE Group decode(auto block, int32_t /*index*/) {
    const uint32_t exponent = block[0];
    Group group;
    group.scale = math::from_bits(exponent < 2 ? 0x00200000U << exponent : (exponent - 1) << 23);
    look_up_nibbles(Table{}, block + 1, group);
    return group;
  }
};

// From 32 fifth bits, followed by 32 nibbles.
VARVE_PORTABLE uint32_t five_bit_word(auto codes, int32_t index) {
  return nibble_word(codes + 4, index) | (bits_to_bytes(load_u32(codes) >> (4 * index)) << 4);
}

// Scale, five-bit codes that count from -16.
template <>
struct Format<TensorType::q5_0> : BlockLayout<TensorType::q5_0> {
  static VARVE_PORTABLE Group decode(auto block, int32_t /*index*/) {
    Group group;
    group.scale = load_f16(block);
    for (int32_t i = 0; i < kGroupWords; ++i) {
      group.words[i] = bytes_minus(five_bit_word(block + 2, i), 16);
    }
    return group;
  }
};

// Scale, offset, five-bit codes.
template <>
struct Format<TensorType::q5_1> : BlockLayout<TensorType::q5_1> {
  static constexpr bool kHasOffset = true;

  static VARVE_PORTABLE Group decode(auto block, int32_t /*index*/) {
    Group group;
    group.scale = load_f16(block);
    group.offset = load_f16(block + 2);
    for (int32_t i = 0; i < kGroupWords; ++i) group.words[i] = five_bit_word(block + 4, i);
    return group;
  }
};

// Scale, 64 two-bit codes that count from -1. Neighbours share a byte.
template <>
struct Format<TensorType::q2_0> : BlockLayout<TensorType::q2_0> {
  static VARVE_PORTABLE Group decode(auto block, int32_t index) {
    Group group;
    group.scale = load_f16(block);
    for (int32_t i = 0; i < kGroupWords; ++i) {
      const uint32_t codes = (load_u16(block + 2 + 8 * index + (i & 6)) >> (8 * (i & 1))) & 255;
      const uint32_t pairs = codes | (codes << 12);
      group.words[i] = bytes_minus(byte_fields(pairs | (pairs << 6), 0, 2), 1);
    }
    return group;
  }
};

}  // namespace varve::quant
