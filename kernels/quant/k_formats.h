#pragma once

#include "kernels/quant/group.h"

// Blocks of 256 weights, with an fp16 scale and small integer scales under it.
namespace varve::quant {

// 16 bytes of a four-bit minimum over a four-bit scale, 64 of two-bit codes, a scale for the scales
// and one for the minima.
template <>
struct Format<TensorType::q2_k> : BlockLayout<TensorType::q2_k> {
  static constexpr bool kHasOffset = true;
  static constexpr bool kHasHalfScales = true;
  static constexpr bool kHasHalfOffsets = true;
  static constexpr int32_t kScaleAt = 80;

  static VARVE_PORTABLE Group decode(auto block, int32_t index) {
    Group group;
    group.scale = load_f16(block + kScaleAt);
    group.offset = -load_f16(block + kScaleAt + 2);
    const auto pairs = static_cast<int32_t>(load_u16(block + 2 * index));
    for (int32_t half = 0; half < 2; ++half) {
      group.half_scales[half] = (pairs >> (8 * half)) & 15;
      group.half_offsets[half] = (pairs >> (8 * half + 4)) & 15;
    }
    const auto codes = block + 16 + 32 * (index / 4);
    for (int32_t i = 0; i < kGroupWords; ++i) {
      group.words[i] = byte_fields(load_u32(codes + 4 * i), 2 * (index % 4), 2);
    }
    return group;
  }
};

// 32 bytes of third bits, 64 of two-bit codes, 16 six-bit scales, the scale.
template <>
struct Format<TensorType::q3_k> : BlockLayout<TensorType::q3_k> {
  static constexpr bool kHasHalfScales = true;
  static constexpr int32_t kScaleAt = 108;

  static VARVE_PORTABLE Group decode(auto block, int32_t index) {
    Group group;
    group.scale = load_f16(block + kScaleAt);
    for (int32_t half = 0; half < 2; ++half) {
      const int32_t at = 2 * index + half;
      const int32_t low = (block[96 + at % 8] >> (4 * (at / 8))) & 15;
      const int32_t high = (block[104 + at % 4] >> (2 * (at / 4))) & 3;
      group.half_scales[half] = (low | (high << 4)) - 32;
    }
    const auto codes = block + 32 + 32 * (index / 4);
    for (int32_t i = 0; i < kGroupWords; ++i) {
      const uint32_t low = byte_fields(load_u32(codes + 4 * i), 2 * (index % 4), 2);
      const uint32_t high = byte_fields(load_u32(block + 4 * i), index, 1);
      group.words[i] = bytes_minus(low | (high << 2), 4);
    }
    return group;
  }
};

// The head of Q4_K and Q5_K: a scale for scales, one for minima, and eight six-bit pairs of both.
// `nibbles` has 32 bytes for every two groups.
VARVE_PORTABLE Group decode_k_nibbles(auto block, auto nibbles, int32_t index) {
  const auto packed = block + 4 + index % 4;
  const int32_t scale = index < 4 ? packed[0] & 63 : (packed[8] & 15) | ((packed[0] >> 6) << 4);
  const int32_t minimum = index < 4 ? packed[4] & 63 : (packed[8] >> 4) | ((packed[4] >> 6) << 4);
  Group group;
  group.scale = load_f16(block) * static_cast<float>(scale);
  group.offset = -(load_f16(block + 2) * static_cast<float>(minimum));
  for (int32_t i = 0; i < kGroupWords; ++i) {
    group.words[i] = byte_fields(load_u32(nibbles + 32 * (index / 2) + 4 * i), 4 * (index % 2), 4);
  }
  return group;
}

// The head, 128 bytes of nibbles.
template <>
struct Format<TensorType::q4_k> : BlockLayout<TensorType::q4_k> {
  static constexpr bool kHasOffset = true;

  static VARVE_PORTABLE Group decode(auto block, int32_t index) {
    return decode_k_nibbles(block, block + 16, index);
  }
};

// The head, 32 bytes of fifth bits, 128 of nibbles.
template <>
struct Format<TensorType::q5_k> : BlockLayout<TensorType::q5_k> {
  static constexpr bool kHasOffset = true;

  static VARVE_PORTABLE Group decode(auto block, int32_t index) {
    Group group = decode_k_nibbles(block, block + 48, index);
    for (int32_t i = 0; i < kGroupWords; ++i) {
      group.words[i] |= byte_fields(load_u32(block + 16 + 4 * i), index, 1) << 4;
    }
    return group;
  }
};

// 128 bytes of nibbles, 64 of the top two bits, 16 int8 scales, the scale.
template <>
struct Format<TensorType::q6_k> : BlockLayout<TensorType::q6_k> {
  static constexpr bool kHasHalfScales = true;
  static constexpr int32_t kScaleAt = 208;

  static VARVE_PORTABLE Group decode(auto block, int32_t index) {
    Group group;
    group.scale = load_f16(block + kScaleAt);
    const uint32_t half_scales = load_u16(block + 192 + 2 * index);
    group.half_scales[0] = int8_at(&half_scales, 0);
    group.half_scales[1] = int8_at(&half_scales, 1);
    const auto nibbles = block + 64 * (index / 4) + 32 * (index % 2);
    const auto tops = block + 128 + 32 * (index / 4);
    for (int32_t i = 0; i < kGroupWords; ++i) {
      const uint32_t low = byte_fields(load_u32(nibbles + 4 * i), 2 * (index & 2), 4);
      const uint32_t high = byte_fields(load_u32(tops + 4 * i), 2 * (index % 4), 2);
      group.words[i] = bytes_minus(low | (high << 4), 32);
    }
    return group;
  }
};

}  // namespace varve::quant
