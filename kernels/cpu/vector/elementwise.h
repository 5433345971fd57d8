// The inner loops that go along one array, a value in each lane: activations, the exponentials of a
// softmax, and sampling's weights and counts. A partial last vector is masked, so nothing past an
// array's end is touched.
#pragma once

#include "kernels/cpu/vector/lanes.h"

namespace varve::cpu::VARVE_ISA {

// A vector's worth of an array of 4-byte elements, or the fewer that end it.
template <bool kWhole>
struct Place {
  int32_t at;
  int32_t count;

  template <class Vector = Floats>
  VARVE_INLINE Vector read(const auto* array) const {
    return kWhole ? load<Vector>(array + at) : Vector(load_first(array + at, count));
  }
  VARVE_INLINE void write(auto* array, auto values) const {
    kWhole ? store(array + at, values) : store_first(array + at, Floats(values), count);
  }
  // `rest` in the lanes past the end.
  template <class Vector>
  VARVE_INLINE Vector within(Vector values, Vector rest = Vector{}) const {
    if constexpr (kWhole) return values;
    return Ints(lane_numbers()) < count ? values : rest;
  }
};

VARVE_INLINE void for_each_place(int32_t count, auto&& f) {
  int32_t at = 0;
  for (; at + kWidth <= count; at += kWidth) f(Place<true>{at, kWidth});
  if (at < count) f(Place<false>{at, count - at});
}

// math::exp(), step for step.
VARVE_INLINE Floats exp(Floats x) {
  // Lanes that are out of range would make subnormal numbers, which are slow.
  const Floats bounded = max(splat(math::kExpLowest), x);
  const Floats rounded = fma(bounded, splat(math::kLog2E), splat(math::kRounder));
  const Floats twos = rounded - math::kRounder;
  const Floats rest = fma(twos, splat(-math::kLn2Low), fma(twos, splat(-math::kLn2High), bounded));
  constexpr float kTerms[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
  Floats series = splat(1.0F / 5040);
  VARVE_UNROLL
  for (const float term : kTerms) series = fma(series, rest, splat(term));
  const Floats power = series * Floats((Words(rounded) + 127) << 23);
  return x < math::kExpLowest ? Floats{} : x > math::kExpHighest ? splat(math::kInfinity) : power;
}

VARVE_INLINE Longs add_pairs(Words words) {
  return (Longs(words) >> 32) + (Longs(words) & 0xFFFFFFFF);
}

VARVE_INLINE uint64_t sum_of(Longs values) {
  uint64_t sum = 0;
  VARVE_UNROLL
  for (int32_t i = 0; i < kWidth / 2; ++i) sum += values[i];
  return sum;
}

inline void gate(const float* gates, const float* up, int32_t count, float* output) {
  for_each_place(count, [&](auto place) {
    const Floats x = place.read(gates);
    place.write(output, x / (1 + exp(-x)) * place.read(up));
  });
}

inline void sigmoid_gate(const float* gates, const float* values, int32_t count, float* output) {
  for_each_place(count, [&](auto place) {
    place.write(output, 1 / (1 + exp(-place.read(gates))) * place.read(values));
  });
}

inline void to_f16(const float* values, int32_t count, uint16_t* halves) {
  for (int32_t at = 0; at < count; at += kWidth) store_f16(halves + at, load<Floats>(values + at));
}

struct Larger {
  VARVE_INLINE Floats operator()(Floats a, Floats b) const { return max(a, b); }
};

inline float largest(const float* values, int32_t count) {
  const Floats nothing = splat(-math::kInfinity);
  Floats best[kParts] = {nothing};
  for_each_place(count, [&](auto place) {
    best[0] = max(place.within(place.read(values), nothing), best[0]);
  });
  best[kParts - 1] = best[0];
  return reduce_row(best, Larger{}) + 0.0F;
}

inline float exponentiate(float* values, int32_t count, float top, float scale) {
  Floats lanes[kParts] = {};  // they are added first, so they may swap at each step
  for_each_place(count, [&](auto place) {
    const Floats powers = exp((place.read(values) - top) * scale);
    place.write(values, powers);
    const Floats next = lanes[0] + place.within(powers);
    lanes[0] = lanes[kParts - 1];
    lanes[kParts - 1] = next;
  });
  return reduce_row(lanes);
}

inline LogitSummary summarize(const float* logits, int32_t count) {
  Longs hashes{};
  Words non_finite{};
  for_each_place(count, [&](auto place) {
    const auto bits = place.template read<Words>(logits);
    non_finite += (bits & 0x7F800000) == 0x7F800000 ? Words{} + 1 : Words{};
    Words hash = bits + lane_numbers() * math::kTokenSpread + place.at * math::kTokenSpread;
    hash = (hash ^ (hash >> 16)) * math::kFirstHashFactor;
    hash = (hash ^ (hash >> 13)) * math::kSecondHashFactor;
    hashes += add_pairs(place.within(hash ^ (hash >> 16)));
  });
  return {largest(logits, count), sum_of(hashes),
          static_cast<int32_t>(sum_of(add_pairs(non_finite)))};
}

inline void weigh(const float* logits, int32_t count, float top, float coldness,
                  uint32_t* weights) {
  const Floats full = splat(math::kFullWeight);
  for_each_place(count, [&](auto place) {
    const Floats logit = place.read(logits);
    const Floats weight = fma(exp(max((logit - top) * coldness, splat(-32))), full, splat(0.5F));
    place.write(weights, __builtin_convertvector(logit == top ? full : weight, Ints));
  });
}

inline Tally tally(const uint32_t* weights, int32_t count, uint32_t least) {
  Longs sums{};
  Words counts{};
  for_each_place(count, [&](auto place) {
    const auto weight = place.template read<Words>(weights);
    counts += weight >= least ? place.within(Words{} + 1) : Words{};
    sums += add_pairs(weight >= least ? weight : Words{});
  });
  return {static_cast<int32_t>(sum_of(add_pairs(counts))), sum_of(sums)};
}

}  // namespace varve::cpu::VARVE_ISA
