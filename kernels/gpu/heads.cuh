// What happens to one head before attention (its norm and its rotation by RoPE, which the code
// calls "turning"; a warp owns the head) and after it (the output gate).
#pragma once

#include "kernels/gpu/reduce.cuh"
#include "kernels/math.h"
#include "kernels/ops/attention.h"

namespace varve::gpu {

// What multiplies a run of values to normalise it.
VARVE_DEVICE float rms_factor(float sum_of_squares, int32_t count, float epsilon) {
  return 1 / math::sqrt(sum_of_squares / static_cast<float>(count) + epsilon);
}

// By one warp: normalises the head if there is a gain, turns it, and calls store(dimension, value),
// which may write over `head`.
template <class Store>
VARVE_DEVICE void normalize_and_turn(const float* head, int32_t size, In<float> gain, float epsilon,
                                     const ops::Rope& rope, ops::Place place, Store store) {
  const int32_t lane = threadIdx.x % kWarp;
  float factor = 1;
  if (!gain.empty()) {
    float squares = 0;
    for (int32_t i = lane; i < size; i += kWarp) squares = math::fma(head[i], head[i], squares);
    factor = rms_factor(reduce_warp(squares, Sum{}), size, epsilon);
  }
  const auto value_at = [&](int32_t i) {
    return gain.empty() ? head[i] : head[i] * factor * gain.data[i];
  };
  const auto pairs = static_cast<int32_t>(rope.frequencies.count);
  for (int32_t i = lane; i < size / 2; i += kWarp) {
    const bool apart = i < pairs && rope.pairing == ops::RopePairing::halves;
    const int32_t first = apart ? i : 2 * i;
    const int32_t second = apart ? i + pairs : 2 * i + 1;
    const float x = value_at(first);
    const float y = value_at(second);
    math::SinCos turn{0, 1};
    if (i < pairs) {
      turn = math::sin_cos(static_cast<float>(place.of_pair(i)) * rope.frequencies.data[i]);
      turn = {turn.sin * rope.magnitude, turn.cos * rope.magnitude};
    }
    store(first, x * turn.cos - y * turn.sin);
    store(second, x * turn.sin + y * turn.cos);
  }
}

// Value `dimension` of head `head` (counted over all rows) of an attention's output, gated.
VARVE_DEVICE void store_attended(const ops::Attention& op, int64_t head, int32_t dimension,
                                 float value) {
  const int32_t size = op.kv.head_size;
  if (!op.gated_queries.empty()) {
    value *= math::sigmoid(op.gated_queries.data[(2 * head + 1) * size + dimension]);
  }
  op.output.data[head * size + dimension] = value;
}

}  // namespace varve::gpu
