#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/math.h"
#include "kernels/quant/tensor_type.h"

namespace varve::quant {

inline constexpr int32_t kGroupSize = 32;
inline constexpr int32_t kGroupWords = 8;

// What 32 consecutive weights of any quantised format decode to. Weight i is
//   (scale * half_scales[i / 16]) * int8_at(words, i) + offset * half_offsets[i / 16].
struct Group {
  uint32_t words[kGroupWords] = {};  // four int8 values each, the first in the low byte
  int32_t half_scales[2] = {1, 1};
  int32_t half_offsets[2] = {1, 1};
  float scale = 0;
  float offset = 0;
};

VARVE_PORTABLE int32_t int8_at(const uint32_t* words, int32_t index) {
  return static_cast<int8_t>(words[index / 4] >> (8 * (index % 4)));
}

// A quantised format derives from BlockLayout, and has
//   static Group decode(auto block, int32_t group_in_block);
// where `block` is a const uint8_t*, or a GPU's stand-in for one that makes wider loads.
// A float format has kBytes and `static float load(const std::byte* row, int64_t column)`.
template <TensorType kType>
struct Format;

template <TensorType kFormatType>
struct BlockLayout {
  static constexpr TensorType kType = kFormatType;
  static constexpr bool kQuantized = true;
  static constexpr int32_t kBlockBytes = info_of(kFormatType).block_bytes;
  static constexpr int32_t kBlockGroups = info_of(kFormatType).block_weights / kGroupSize;
  static constexpr bool kHasOffset = false;       // otherwise Group::offset takes no part
  static constexpr bool kHasHalfScales = false;   // otherwise both are 1
  static constexpr bool kHasHalfOffsets = false;  // likewise
  static constexpr int32_t kScaleAt = 0;          // where a block has its scale
};

// Group `index` of a row.
template <class F>
VARVE_PORTABLE Group decode_group(const std::byte* row, int32_t index) {
  const auto group = static_cast<uint32_t>(index);
  return F::decode(reinterpret_cast<const uint8_t*>(row) + group / F::kBlockGroups * F::kBlockBytes,
                   group % F::kBlockGroups);
}

template <class F>
VARVE_PORTABLE float weight_at(const Group& group, int32_t index) {
  const int32_t half_scale = index < 16 ? group.half_scales[0] : group.half_scales[1];
  const float scaled = group.scale * static_cast<float>(half_scale) *
                       static_cast<float>(int8_at(group.words, index));
  const int32_t half_offset = index < 16 ? group.half_offsets[0] : group.half_offsets[1];
  return F::kHasOffset ? scaled + group.offset * static_cast<float>(half_offset) : scaled;
}

// For blocks that are aligned to two bytes, as all but MXFP4's are. A GPU cannot load across that.
VARVE_PORTABLE uint32_t load_u16(const uint8_t* bytes) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  return *reinterpret_cast<const uint16_t*>(bytes);
#else
  return bytes[0] | (uint32_t{bytes[1]} << 8);
#endif
}
VARVE_PORTABLE uint32_t load_u32(const uint8_t* bytes) {
  return load_u16(bytes) | (load_u16(bytes + 2) << 16);
}
VARVE_PORTABLE float load_f16(const uint8_t* bytes) { return math::from_f16(load_u16(bytes)); }

// Arithmetic on the four bytes of a word at once.
inline constexpr uint32_t kEachByte = 0x01010101;

// The `width` bits of each byte from bit `shift` on.
VARVE_PORTABLE uint32_t byte_fields(uint32_t word, int32_t shift, int32_t width) {
  return (word >> shift) & (kEachByte * ((1U << width) - 1));
}
// For bytes below 128.
VARVE_PORTABLE uint32_t bytes_minus(uint32_t word, uint32_t amount) {
  return (word + kEachByte * (128 - amount)) ^ (kEachByte * 128);
}
// Bit i of the low four becomes byte i.
VARVE_PORTABLE uint32_t bits_to_bytes(uint32_t bits) {
  return ((bits & 15) * 0x00204081) & kEachByte;
}
// Negates byte i, which is not 0, where bit i is set.
VARVE_PORTABLE uint32_t with_signs(uint32_t word, uint32_t bits) {
  const uint32_t ones = bits_to_bytes(bits);
  return (word ^ (ones * 255)) + ones;
}
// Word `index` of 32 codes in 16 bytes: the low nibbles come first, then the high ones.
VARVE_PORTABLE uint32_t nibble_word(auto codes, int32_t index) {
  return byte_fields(load_u32(codes + 4 * (index % 4)), 4 * (index / 4), 4);
}

// The 16 int8 values that a format's nibbles stand for, the first in the low byte of kLow.
template <uint64_t kLow, uint64_t kHigh>
struct NibbleTable {
  static constexpr uint64_t kLowValues = kLow;
  static constexpr uint64_t kHighValues = kHigh;
};

// Fills a group's words from 16 bytes of such nibbles, which need not be aligned.
template <class Table>
VARVE_PORTABLE void look_up_nibbles(Table /*table*/, const uint8_t* codes, Group& group) {
  for (int32_t i = 0; i < kGroupSize; ++i) {
    const uint32_t code = codes[i % 16] >> (4 * (i / 16));
    const uint64_t values = (code & 8) != 0 ? +Table::kHighValues : +Table::kLowValues;
    group.words[i / 4] |= static_cast<uint32_t>((values >> (8 * (code & 7))) & 255)
                          << (8 * (i % 4));
  }
}

}  // namespace varve::quant
