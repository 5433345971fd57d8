// RopeAndStore: adds biases, normalises queries and keys and rotates them by RoPE (which the code
// calls "turning"), and writes keys and values to the cache. A worker owns whole rows, so a
// position's sines and cosines are computed once for all its heads.

#include "kernels/cpu/rope.h"

#include "kernels/cpu/dense.h"
#include "kernels/cpu/kv_cache.h"
#include "kernels/cpu/operations.h"

namespace varve::cpu {

HeadTurner::HeadTurner(const ops::Rope& rope, ops::Place place, int32_t head_size, float epsilon,
                       const Routines& routines)
    : pairing_(rope.pairing),
      pairs_(static_cast<int32_t>(rope.frequencies.count)),
      head_size_(head_size),
      epsilon_(epsilon),
      routines_(routines) {
  float angles[ops::kMaxHeadSize / 2];
  for (int32_t i = 0; i < pairs_; ++i) {
    angles[i] = static_cast<float>(place.of_pair(i)) * rope.frequencies.data[i];
  }
  routines.sin_cos(angles, pairs_, 1, sines_, cosines_);
  for (int32_t i = 0; i < pairs_; ++i) {
    sines_[i] *= rope.magnitude;
    cosines_[i] *= rope.magnitude;
  }
}

void HeadTurner::apply(const float* input, In<float> gain, float* output) const {
  if (!gain.empty()) {
    normalize(input, gain.data, head_size_, epsilon_, output, routines_);
  } else if (output != input) {
    std::copy_n(input, head_size_, output);
  }
  const auto turn = [&](int32_t pair, float& first, float& second) {
    const float x = first;
    const float y = second;
    first = x * cosines_[pair] - y * sines_[pair];
    second = x * sines_[pair] + y * cosines_[pair];
  };
  if (pairing_ == ops::RopePairing::adjacent) {
    for (int32_t i = 0; i < pairs_; ++i) turn(i, output[2 * i], output[2 * i + 1]);
  } else {
    for (int32_t i = 0; i < pairs_; ++i) turn(i, output[i], output[i + pairs_]);
  }
}

int32_t shares(const ops::RopeAndStore& op, int32_t /*phase*/) {
  return shares_for(op.queries.size_bytes(), op.rows.count);
}

void run(const ops::RopeAndStore& op, const Task& task) {
  const int64_t size = op.kv.head_size;
  float biased[ops::kMaxHeadSize];
  const auto with_bias = [&](const float* values, In<float> bias, int64_t head) -> const float* {
    if (bias.empty()) return values;
    for (int64_t i = 0; i < size; ++i) biased[i] = values[i] + bias.data[head * size + i];
    return biased;
  };
  const Range part = part_of(op.rows.count, task.share);
  for (int64_t r = part.begin; r < part.end; ++r) {
    const ops::Row& row = op.rows.data[r];
    const HeadTurner turner(op.rope, row.place(), op.kv.head_size, op.epsilon, task.routines);
    for (int64_t h = r * op.heads; h < (r + 1) * op.heads; ++h) {
      float* query = op.queries.data + h * size;
      const float* source = op.gated_queries.empty() ? query : op.gated_queries.data + 2 * h * size;
      turner.apply(with_bias(source, op.query_bias, h % op.heads), op.query_gain, query);
    }
    for (int32_t h = 0; h < op.kv.kv_heads; ++h) {
      const int64_t at = (r * op.kv.kv_heads + h) * size;
      float key[ops::kMaxHeadSize];
      turner.apply(with_bias(op.keys.data + at, op.key_bias, h), op.key_gain, key);
      CachedVectors(op.kv, row.slot, KvPart::keys, h).store(row.position, key, task.routines);
      CachedVectors(op.kv, row.slot, KvPart::values, h)
          .store(row.position, with_bias(op.values.data + at, op.value_bias, h), task.routines);
    }
  }
}

}  // namespace varve::cpu
