#pragma once

#include <cstdint>

#include "kernels/portable.h"

// Functions that give the same bits on every CPU and GPU: they use only IEEE addition,
// multiplication, division, square root and explicit FMA. Compile them with contraction off.
namespace varve::math {

inline constexpr float kInfinity = __builtin_huge_valf();
// Adding this to a float below 2^22 rounds it to an integer, left in the sum's low bits.
inline constexpr float kRounder = 0x1.8p23F;

VARVE_PORTABLE uint32_t to_bits(float value) {
#if defined(__CUDA_ARCH__)
  return __float_as_uint(value);
#else
  uint32_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof bits);
  return bits;
#endif
}

VARVE_PORTABLE float from_bits(uint32_t bits) {
#if defined(__CUDA_ARCH__)
  return __uint_as_float(bits);
#else
  float value = 0;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
#endif
}

// a * b + c, rounded once.
VARVE_PORTABLE float fma(float a, float b, float c) {
#if defined(__CUDA_ARCH__)
  return __fmaf_rn(a, b, c);
#else
  return __builtin_fmaf(a, b, c);
#endif
}

VARVE_PORTABLE float sqrt(float x) {
#if defined(__CUDA_ARCH__)
  return __fsqrt_rn(x);
#else
  return __builtin_sqrtf(x);
#endif
}

VARVE_PORTABLE uint32_t magnitude_bits(float x) { return to_bits(x) & 0x7FFFFFFF; }
VARVE_PORTABLE bool is_finite(float x) { return magnitude_bits(x) < 0x7F800000; }

VARVE_PORTABLE float from_f16(uint16_t half) {
#if defined(__CUDA_ARCH__)
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
#elif defined(__HIP_DEVICE_COMPILE__)
  return static_cast<float>(__builtin_bit_cast(_Float16, half));
#else
  const uint32_t sign = (half & 0x8000U) << 16;
  const uint32_t rest = half & 0x7FFFU;
  if (rest < 0x400) return from_bits(sign | to_bits(static_cast<float>(rest) * 0x1p-24F));
  return from_bits(sign | ((rest << 13) + (rest >= 0x7C00 ? 0x70000000 : 0x38000000)));
#endif
}

// To the nearest, ties to even; 65,520 and more become infinity.
VARVE_PORTABLE uint16_t to_f16(float value) {
  const uint32_t sign = (to_bits(value) >> 16) & 0x8000;
  const uint32_t rest = magnitude_bits(value);
  if (rest >= 0x47800000) return sign | (rest > 0x7F800000 ? 0x7E00 : 0x7C00);
  // Floats near 0.5 are spaced as fp16's subnormals are.
  if (rest < 0x38800000) return sign | (to_bits(from_bits(rest) + 0.5F) & 0x7FF);
  return sign | ((rest - 0x38000000 + 0xFFF + ((rest >> 13) & 1)) >> 13);
}

VARVE_PORTABLE float from_bf16(uint16_t half) { return from_bits(uint32_t{half} << 16); }

VARVE_PORTABLE uint16_t to_bf16(float value) {
  const uint32_t bits = to_bits(value);
  if (magnitude_bits(value) > 0x7F800000) return (bits >> 16) | 0x40;
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

inline constexpr float kLog2E = 0x1.715476p0F;
inline constexpr float kLn2High = 0x1.62e43p-1F;
inline constexpr float kLn2Low = -0x1.05c61p-29F;
inline constexpr float kExpLowest = -87;
inline constexpr float kExpHighest = 88;

// Within 2 ulp. Gives 0 below kExpLowest and infinity above kExpHighest.
VARVE_PORTABLE float exp(float x) {
  if (x < kExpLowest) return 0;
  if (x > kExpHighest) return kInfinity;
  const float rounded = fma(x, kLog2E, kRounder);
  const float twos = rounded - kRounder;
  const float rest = fma(twos, -kLn2Low, fma(twos, -kLn2High, x));
  float series = 1.0F / 5040;
  series = fma(series, rest, 1.0F / 720);
  series = fma(series, rest, 1.0F / 120);
  series = fma(series, rest, 1.0F / 24);
  series = fma(series, rest, 1.0F / 6);
  series = fma(series, rest, 0.5F);
  series = fma(series, rest, 1.0F);
  series = fma(series, rest, 1.0F);
  return series * from_bits((to_bits(rounded) + 127) << 23);
}

// Within 3 ulp, for positive normal numbers.
VARVE_PORTABLE float log(float x) {
  if (!is_finite(x)) return x;
  constexpr uint32_t kRootOfHalf = 0x3F3504F3;
  const int32_t twos = static_cast<int32_t>(to_bits(x) - kRootOfHalf) >> 23;
  const float near_one = from_bits(to_bits(x) - (static_cast<uint32_t>(twos) << 23));
  const float ratio = (near_one - 1) / (near_one + 1);
  const float square = ratio * ratio;
  float series = 2.0F / 9;
  series = fma(series, square, 2.0F / 7);
  series = fma(series, square, 2.0F / 5);
  series = fma(series, square, 2.0F / 3);
  const float rest = fma(series * square, ratio, 2 * ratio);
  return fma(static_cast<float>(twos), kLn2High, fma(static_cast<float>(twos), kLn2Low, rest));
}

VARVE_PORTABLE float sigmoid(float x) { return 1 / (1 + exp(-x)); }
VARVE_PORTABLE float silu(float x) { return x / (1 + exp(-x)); }

// log(1 + e^x)
VARVE_PORTABLE float softplus(float x) {
  if (x > 20) return x;
  const float power = exp(x);
  const float sum = 1 + power;
  // The quotient makes up for what rounding the sum lost.
  return sum == 1 ? power : log(sum) * (power / (sum - 1));
}

struct SinCos {
  float sin;
  float cos;
};

// Within 2e-7 for angles up to 2 million.
VARVE_PORTABLE SinCos sin_cos(float angle) {
  const float rounded = fma(angle, 0x1.45f306p-1F, kRounder);
  const float quarters = rounded - kRounder;
  float rest = fma(quarters, -0x1.921fb6p0F, angle);
  rest = fma(quarters, 0x1.777a5cp-25F, rest);
  rest = fma(quarters, 0x1.ee59dap-50F, rest);
  const float square = rest * rest;

  float sine = 1.0F / 362880;
  sine = fma(sine, square, -1.0F / 5040);
  sine = fma(sine, square, 1.0F / 120);
  sine = fma(sine, square, -1.0F / 6);
  sine = fma(sine * square, rest, rest);
  float cosine = -1.0F / 3628800;
  cosine = fma(cosine, square, 1.0F / 40320);
  cosine = fma(cosine, square, -1.0F / 720);
  cosine = fma(cosine, square, 1.0F / 24);
  cosine = fma(cosine, square, -0.5F);
  cosine = fma(cosine, square, 1.0F);

  const uint32_t quadrant = to_bits(rounded);
  const SinCos turned = (quadrant & 1) != 0 ? SinCos{cosine, -sine} : SinCos{sine, cosine};
  return (quadrant & 2) != 0 ? SinCos{-turned.sin, -turned.cos} : turned;
}

// SplitMix64's finaliser.
VARVE_PORTABLE uint64_t mix(uint64_t value) {
  value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
  value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
  return value ^ (value >> 31);
}

}  // namespace varve::math
