// The reference form of the inner loops in routines.h: the plainest code that gives the specified
// bits. The vector forms and the GPU's kernels are tested against it. It also runs on processors
// without AVX2, but is too slow for real models.

#include <algorithm>
#include <cstring>

#include "kernels/cpu/routines.h"
#include "kernels/quant/formats.h"
#include "kernels/sampling_math.h"

namespace varve::cpu {
namespace {

using quant::kGroupSize;
using quant::kGroupWords;
using quant::kLanes;

void round(const float* input, int32_t columns, RoundedChunk* rounded) {
  std::fill_n(rounded, rounded_chunks(columns), RoundedChunk{});
  for (int32_t g = 0; g < columns / kGroupSize; ++g) {
    const quant::RoundedGroup group = quant::round_group(input + g * kGroupSize);
    RoundedChunk& chunk = rounded[g / kLanes];
    const int32_t lane = g % kLanes;
    chunk.scale[lane] = group.scale;
    chunk.scaled_sum[lane] = group.scale * static_cast<float>(group.sum);
    chunk.sum[lane] = group.sum;
    for (int32_t i = 0; i < kGroupWords; ++i) chunk.words[i][lane] = group.words[i];
    int32_t front = 0;
    for (int32_t i = 0; i < kGroupSize; ++i) {
      const int32_t value = quant::int8_at(group.words, i);
      if (i < 16) front += value;
      chunk.strided_words[i / 16 * 4 + i % 4][lane] |= (value & 255U) << (8 * (i % 16 / 4));
    }
    chunk.half_sums[lane] = front << 16 | ((group.sum - front) & 0xFFFF);
  }
}

struct RoundedGroups {
  const RoundedChunk* chunks;

  quant::RoundedGroup operator[](int32_t g) const {
    const RoundedChunk& chunk = chunks[g / kLanes];
    quant::RoundedGroup group{.scale = chunk.scale[g % kLanes], .sum = chunk.sum[g % kLanes]};
    for (int32_t i = 0; i < kGroupWords; ++i) group.words[i] = chunk.words[i][g % kLanes];
    return group;
  }
};

template <class F>
float dot_row(const std::byte* weights, const ProductRow& row, int32_t columns) {
  if constexpr (F::kQuantized) {
    return quant::dot_quantized<F>(weights, RoundedGroups{row.rounded}, columns);
  } else {
    return quant::dot_floats<F>(weights, row.input, columns);
  }
}

void multiply(const ops::Matrix& weights, std::span<const ProductRow> rows, bool accumulate) {
  const auto dot = quant::visit_format(weights.type, []<class F>(F) { return &dot_row<F>; });
  const uint64_t stride = row_bytes(weights.type, weights.columns);
  for (int32_t i = 0; i < weights.rows; ++i) {
    for (const ProductRow& row : rows) {
      const float product = dot(weights.data.data + i * stride, row, weights.columns);
      row.output[i] = accumulate ? row.output[i] + product : product;
    }
  }
}

float dot(const float* a, const float* b, int32_t count) {
  using Floats = quant::Format<TensorType::f32>;
  return quant::dot_floats<Floats>(reinterpret_cast<const std::byte*>(a), b, count);
}

void gate(const float* gates, const float* up, int32_t count, float* output) {
  for (int32_t i = 0; i < count; ++i) output[i] = math::silu(gates[i]) * up[i];
}

void sigmoid_gate(const float* gates, const float* values, int32_t count, float* output) {
  for (int32_t i = 0; i < count; ++i) output[i] = math::sigmoid(gates[i]) * values[i];
}

void to_f16(const float* values, int32_t count, uint16_t* halves) {
  std::transform(values, values + count, halves, math::to_f16);
}

void load_vector(const CacheTile& tile, int32_t token, float* values) {
  const std::byte* vector = tile.vectors[token];
  for (int32_t d = 0; d < tile.head_size; ++d) {
    if (tile.type == ops::KvType::int8) {
      values[d] = tile.scales[token][d / kGroupSize] * static_cast<int8_t>(vector[d]);
    } else if (tile.type == ops::KvType::f16) {
      values[d] = quant::Format<TensorType::f16>::load(vector, d);
    } else {
      values[d] = quant::Format<TensorType::f32>::load(vector, d);
    }
  }
}

void score(const CacheTile& keys, const float* queries, int32_t heads, float* scores) {
  float key[ops::kMaxHeadSize];
  for (int32_t t = 0; t < keys.count; ++t) {
    load_vector(keys, t, key);
    for (int32_t h = 0; h < heads; ++h) {
      scores[h * kTileTokens + t] = dot(key, queries + h * keys.head_size, keys.head_size);
    }
  }
}

float largest(const float* values, int32_t count) {
  float best = -math::kInfinity;
  for (int32_t i = 0; i < count; ++i) best = std::max(best, values[i]);
  return best + 0.0F;  // never -0, which would depend on the order
}

float exponentiate(float* values, int32_t count, float top, float scale) {
  float lanes[kLanes] = {};
  for (int32_t i = 0; i < count; ++i) {
    values[i] = math::exp((values[i] - top) * scale);
    lanes[i % kLanes] += values[i];
  }
  return quant::reduce_lanes(lanes);
}

void add_weighted(const CacheTile& values, const float* weights, int32_t heads, float* sums) {
  float value[ops::kMaxHeadSize];
  for (int32_t t = 0; t < values.count; ++t) {
    load_vector(values, t, value);
    for (int32_t h = 0; h < heads; ++h) {
      float* sum = sums + h * values.head_size;
      for (int32_t d = 0; d < values.head_size; ++d) {
        sum[d] = math::fma(weights[h * kTileTokens + t], value[d], sum[d]);
      }
    }
  }
}

void step_strip(const DeltaToken& token, int32_t size, StripRow* strip, float* output) {
  for (int32_t j = 0; j < kStripColumns; ++j) {
    float recalled = 0;
    for (int32_t i = 0; i < size; ++i) recalled += strip[i][j] * token.key[i];
    const float delta = token.strength * (token.value[j] - token.decay * recalled);
    output[j] = 0;
    for (int32_t i = 0; i < size; ++i) {
      strip[i][j] = strip[i][j] * token.decay + token.key[i] * delta;
      output[j] += strip[i][j] * token.query[i];
    }
  }
}

LogitSummary summarize(const float* logits, int32_t count) {
  LogitSummary summary{.largest = largest(logits, count)};
  for (int32_t i = 0; i < count; ++i) {
    summary.hash += math::logit_hash(i, logits[i]);
    summary.non_finite += math::is_finite(logits[i]) ? 0 : 1;
  }
  return summary;
}

void weigh(const float* logits, int32_t count, float top, float coldness, uint32_t* weights) {
  for (int32_t i = 0; i < count; ++i) weights[i] = math::sampling_weight(logits[i], top, coldness);
}

Tally tally(const uint32_t* weights, int32_t count, uint32_t least) {
  Tally result;
  for (int32_t i = 0; i < count; ++i) {
    if (weights[i] < least) continue;
    ++result.count;
    result.sum += weights[i];
  }
  return result;
}

uint32_t read_all(const std::byte* data, uint64_t bytes) {
  uint32_t all = 0;
  for (uint64_t at = 0; at < bytes; at += 4) {
    uint32_t word = 0;
    std::memcpy(&word, data + at, 4);
    all ^= word;
  }
  return all;
}

uint32_t multiply_in_registers(uint64_t multiply_adds) {
  uint32_t all = 0;
  for (uint64_t i = 0; i < multiply_adds / 4; ++i) all += quant::add_products(i, ~i, 0);
  return all;
}

}  // namespace

constinit const Routines kScalarRoutines = {
    round,        multiply, dot,     gate,         sigmoid_gate,         to_f16,
    sin_cos_each, score,    largest, exponentiate, add_weighted,         step_strip,
    summarize,    weigh,    tally,   read_all,     multiply_in_registers};

}  // namespace varve::cpu
