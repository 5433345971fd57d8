#pragma once

#include <cstdint>

#include "kernels/math.h"

// The arithmetic of ops::Sample, which every device follows to the bit:
//
//  1. Adjust the logits, and set masked ones to minus infinity. `largest` is their maximum.
//  2. Each token gets an integer sampling_weight(). Every filter is a least weight to keep:
//     top-k: the k-th largest weight;
//     top-p: the largest w such that the weights >= w sum to top_p_mass() of what top-k kept;
//     min-p: min_p_weight().
//  3. Going through the kept tokens by rising id, take the first at which the running sum of
//     weights exceeds sampling_target().
namespace varve::math {

// The weight of the likeliest token.
inline constexpr uint32_t kFullWeight = 1U << 30;

VARVE_PORTABLE float adjusted_logit(float logit, float repeat_penalty, float bias) {
  return (logit > 0 ? logit / repeat_penalty : logit * repeat_penalty) + bias;
}

// `coldness` is 1 / temperature.
VARVE_PORTABLE uint32_t sampling_weight(float logit, float largest, float coldness) {
  if (logit == largest) return kFullWeight;
  const float exponent = (logit - largest) * coldness;
  if (!(exponent > -32)) return 0;
  return static_cast<uint32_t>(fma(exp(exponent), static_cast<float>(kFullWeight), 0.5F));
}

// From 1 to `total`.
VARVE_PORTABLE uint64_t top_p_mass(float top_p, uint64_t total) {
  if (top_p >= 1) return total;
  const double mass = static_cast<double>(top_p) * static_cast<double>(total);
  return mass > 1 ? static_cast<uint64_t>(mass) : 1;
}

VARVE_PORTABLE uint32_t min_p_weight(float min_p) {
  if (min_p >= 1) return kFullWeight;
  return min_p > 0 ? static_cast<uint32_t>(min_p * static_cast<float>(kFullWeight)) : 0;
}

VARVE_PORTABLE uint64_t sampling_hash(uint64_t seed, int32_t position) {
  constexpr uint64_t kStep = 0x9E3779B97F4A7C15;
  return mix(mix(seed + kStep) + kStep * (static_cast<uint64_t>(position) + 1));
}

// Uniform below `total`, the sum of the kept weights.
VARVE_PORTABLE uint64_t sampling_target(uint64_t seed, int32_t position, uint64_t total) {
#if defined(__CUDA_ARCH__)
  return __umul64hi(sampling_hash(seed, position), total);
#else
  return (static_cast<__uint128_t>(sampling_hash(seed, position)) * total) >> 64;
#endif
}

// `largest` and `total` are the maximum of the model's own logits, and the sum of their weights at
// temperature 1.
VARVE_PORTABLE float logprob(float logit, float largest, uint64_t total) {
  return (logit - largest) - log(static_cast<float>(total) / static_cast<float>(kFullWeight));
}

inline constexpr uint32_t kTokenSpread = 0x9E3779B1;
inline constexpr uint32_t kFirstHashFactor = 0x85EBCA6B;
inline constexpr uint32_t kSecondHashFactor = 0xC2B2AE35;

// Sampled::logit_hash is the 64-bit sum of these. A change to any one logit changes it.
VARVE_PORTABLE uint32_t logit_hash(int32_t token, float logit) {
  uint32_t hash = to_bits(logit) + static_cast<uint32_t>(token) * kTokenSpread;
  hash = (hash ^ (hash >> 16)) * kFirstHashFactor;
  hash = (hash ^ (hash >> 13)) * kSecondHashFactor;
  return hash ^ (hash >> 16);
}

}  // namespace varve::math
