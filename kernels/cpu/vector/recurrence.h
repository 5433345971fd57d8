// One token of the delta net's recurrence, on a strip of 32 columns of the state. A lane owns a
// column, so no sum crosses lanes, and each is taken in the scalar form's order.
#pragma once

#include "kernels/cpu/vector/types.h"

namespace varve::cpu::VARVE_ISA {

inline void step_strip(const DeltaToken& shared_token, int32_t size, StripRow* strip,
                       float* output) {
  constexpr int32_t kVectors = kStripColumns / kWidth;
  const DeltaToken token = shared_token;  // which stores to the strip cannot change
  Floats deltas[kVectors] = {};
  for (int32_t i = 0; i < size; ++i) {
    VARVE_UNROLL
    for (int32_t v = 0; v < kVectors; ++v)
      deltas[v] += load<Floats>(strip[i] + v * kWidth) * token.key[i];
  }
  VARVE_UNROLL
  for (int32_t v = 0; v < kVectors; ++v) {
    deltas[v] = token.strength * (load<Floats>(token.value + v * kWidth) - token.decay * deltas[v]);
  }
  Floats sums[kVectors] = {};
  for (int32_t i = 0; i < size; ++i) {
    const float key = token.key[i];
    const float query = token.query[i];
    VARVE_UNROLL
    for (int32_t v = 0; v < kVectors; ++v) {
      const Floats state = load<Floats>(strip[i] + v * kWidth) * token.decay + key * deltas[v];
      store(strip[i] + v * kWidth, state);
      sums[v] += state * query;
    }
  }
  VARVE_UNROLL
  for (int32_t v = 0; v < kVectors; ++v) store(output + v * kWidth, sums[v]);
}

}  // namespace varve::cpu::VARVE_ISA
