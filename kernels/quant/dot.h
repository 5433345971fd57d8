#pragma once

#include "kernels/quant/group.h"

// The specification of a row of weights times a row of activations. Whatever must not depend on
// where it runs (every CPU product, and experts on any device) gives exactly these bits.
namespace varve::quant {

inline constexpr int32_t kLanes = 16;

// 32 activations, each about scale * int8_at(words, i).
struct RoundedGroup {
  uint32_t words[kGroupWords] = {};
  float scale = 0;
  int32_t sum = 0;  // of the 32 integers
};

// Groups that are wholly below this round to zeros, since 127 / largest could overflow.
inline constexpr float kSmallestRounded = 0x1p-100F;

// `largest` is the group's greatest magnitude.
VARVE_PORTABLE float rounding_scale(float largest) { return largest / 127; }
VARVE_PORTABLE float rounding_factor(float largest) {
  return largest > kSmallestRounded ? 127 / largest : 0;
}
// The byte of the nearest integer, ties to even.
VARVE_PORTABLE uint32_t round_to_byte(float value, float factor) {
  return math::to_bits(math::fma(value, factor, math::kRounder)) & 255;
}

VARVE_PORTABLE RoundedGroup round_group(const float* values) {
  // Comparing bits lets a NaN win, so that it reaches the result through the scale.
  uint32_t largest = 0;
  for (int32_t i = 0; i < kGroupSize; ++i) {
    const uint32_t magnitude = math::magnitude_bits(values[i]);
    largest = magnitude > largest ? magnitude : largest;
  }
  RoundedGroup group;
  group.scale = rounding_scale(math::from_bits(largest));
  const float factor = rounding_factor(math::from_bits(largest));
  for (int32_t i = 0; i < kGroupSize; ++i) {
    group.words[i / 4] |= round_to_byte(values[i], factor) << (8 * (i % 4));
    group.sum += int8_at(group.words, i);
  }
  return group;
}

// `sum` plus the products of four pairs of int8 values.
VARVE_PORTABLE int32_t add_products(uint32_t a, uint32_t b, int32_t sum) {
#if defined(__CUDA_ARCH__)
  return __dp4a(static_cast<int32_t>(a), static_cast<int32_t>(b), sum);
#elif defined(VARVE_RDNA3_OR_LATER)
  return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#elif defined(__HIP_DEVICE_COMPILE__)
  return __builtin_amdgcn_sdot4(a, b, sum, false);
#else
  for (int32_t i = 0; i < 4; ++i) sum += int8_at(&a, i) * int8_at(&b, i);
  return sum;
#endif
}

// One group's step. The integer sum is below 2^24 in every format, so a float holds it exactly.
template <class F>
VARVE_PORTABLE float accumulate_group(const Group& weights, const RoundedGroup& input, float lane) {
  int32_t halves[2] = {0, 0};
  for (int32_t i = 0; i < kGroupWords; ++i) {
    halves[i / 4] = add_products(weights.words[i], input.words[i], halves[i / 4]);
  }
  const int32_t sum = halves[0] * weights.half_scales[0] + halves[1] * weights.half_scales[1];
  lane = math::fma(static_cast<float>(sum), weights.scale * input.scale, lane);
  if constexpr (F::kHasOffset) {
    int32_t inputs = input.sum;
    if constexpr (F::kHasHalfOffsets) {
      int32_t front = 0;
      for (int32_t i = 0; i < 4; ++i) front = add_products(kEachByte, input.words[i], front);
      inputs = front * weights.half_offsets[0] + (input.sum - front) * weights.half_offsets[1];
    }
    lane = math::fma(weights.offset, input.scale * static_cast<float>(inputs), lane);
  }
  return lane;
}

// Adds lane i + 8 to lane i, then i + 4, i + 2 and i + 1.
VARVE_PORTABLE float reduce_lanes(float (&lanes)[kLanes]) {
  for (int32_t distance = kLanes / 2; distance > 0; distance /= 2) {
    for (int32_t i = 0; i < distance; ++i) lanes[i] += lanes[i + distance];
  }
  return lanes[0];
}

// Group g goes to lane g mod 16, in rising order. `input[g]` is a RoundedGroup.
template <class F, class Groups>
VARVE_PORTABLE float dot_quantized(const std::byte* row, const Groups& input, int32_t columns) {
  float lanes[kLanes] = {};
  for (int32_t g = 0; g < columns / kGroupSize; ++g) {
    lanes[g % kLanes] = accumulate_group<F>(decode_group<F>(row, g), input[g], lanes[g % kLanes]);
  }
  return reduce_lanes(lanes);
}

// Float weights see the activations unrounded. Column c goes to lane c mod 16, in rising order.
template <class F>
VARVE_PORTABLE float dot_floats(const std::byte* row, const float* input, int32_t columns) {
  float lanes[kLanes] = {};
  for (int32_t c = 0; c < columns; ++c) {
    lanes[c % kLanes] = math::fma(F::load(row, c), input[c], lanes[c % kLanes]);
  }
  return reduce_lanes(lanes);
}

}  // namespace varve::quant
