// The picture encoder's operations other than its matrix products. A worker owns whole patches. In
// attention it owns batches of 32 patches of one head, which go through the keys together and use
// the same inner loops as the text model's attention.

#include "kernels/cpu/operations.h"
#include "kernels/cpu/softmax.h"

namespace varve::cpu {
namespace {

// These patches of one head go through the keys together.
constexpr int32_t kPatchesAtOnce = 32;

int64_t patch_batches(const ops::PatchAttention& op) {
  return (op.patches + kPatchesAtOnce - 1) / kPatchesAtOnce;
}

void describe_patches(const ops::PatchAttention& op, int32_t line, int32_t first, CacheTile& tile) {
  tile.type = ops::KvType::f32;
  tile.head_size = op.shape.padded_size();
  tile.count = std::min(kTileTokens, op.shape.grid.count() - first);
  tile.next = &tile;
  for (int32_t t = 0; t < tile.count; ++t) {
    tile.vectors[t] =
        reinterpret_cast<const std::byte*>(op.input.data + op.shape.offset(line, first + t));
    tile.scales[t] = nullptr;
  }
}

// `first` counts from the operation's first patch.
void attend_patches(const ops::PatchAttention& op, int32_t head, int32_t first,
                    const Routines& routines) {
  const ops::PatchHeads& shape = op.shape;
  const int32_t count = std::min(kPatchesAtOnce, op.patches - first);
  const int32_t padded = shape.padded_size();
  const float scale = 1 / math::sqrt(static_cast<float>(shape.size));
  const float* queries = op.input.data + shape.offset(head, op.first_patch + first);
  alignas(64) float scores[kPatchesAtOnce * kTileTokens];
  alignas(64) float sums[kPatchesAtOnce * ops::kMaxPatchHeadSize] = {};
  Softmax softmax[kPatchesAtOnce];

  CacheTile tile;
  for (int32_t key = 0; key < shape.grid.count(); key += kTileTokens) {
    describe_patches(op, shape.heads + head, key, tile);
    routines.score(tile, queries, count, scores);
    for (int32_t q = 0; q < count; ++q) {
      softmax[q].weigh(scores + q * kTileTokens, tile.count, scale,
                       std::span(sums + q * padded, padded), routines);
    }
    describe_patches(op, 2 * shape.heads + head, key, tile);
    routines.add_weighted(tile, scores, count, sums);
  }
  for (int32_t q = 0; q < count; ++q) {
    float* output = op.output.data + (int64_t{first + q} * shape.heads + head) * shape.size;
    for (int32_t d = 0; d < shape.size; ++d) output[d] = sums[q * padded + d] / softmax[q].total;
  }
}

void apply_tanh_gelu(float* values, int32_t count, const Routines& routines) {
  constexpr int32_t kAtOnce = 512;
  float gates[kAtOnce];
  for (int32_t first = 0; first < count; first += kAtOnce) {
    const int32_t some = std::min(kAtOnce, count - first);
    for (int32_t i = 0; i < some; ++i) gates[i] = ops::tanh_gelu_gate(values[first + i]);
    routines.sigmoid_gate(gates, values + first, some, values + first);
  }
}

}  // namespace

void run(const ops::CutPatches& op, const Task& task) {
  const int32_t width = 3 * op.side * op.side;
  const Range part = part_of(op.grid.count(), task.share);
  for (int64_t patch = part.begin; patch < part.end; ++patch) {
    for (int32_t i = 0; i < width; ++i) {
      op.output.data[patch * width + i] = op.value(static_cast<int32_t>(patch), i);
    }
  }
}

void run(const ops::AddPatchPositions& op, const Task& task) {
  const Range part = part_of(op.grid.count(), task.share);
  for (auto patch = static_cast<int32_t>(part.begin); patch < part.end; ++patch) {
    const auto y = op.between(op.grid.row_of(patch), op.grid.rows);
    const auto x = op.between(op.grid.column_of(patch), op.grid.columns);
    float* values = op.values.data + int64_t{patch} * op.width;
    for (int32_t i = 0; i < op.width; ++i) values[i] += op.value(y, x, i);
  }
}

void run(const ops::LayerNorm& op, const Task& task) {
  const auto width = static_cast<int32_t>(op.gain.count);
  const Range part = part_of(op.input.count / width, task.share);
  for (int64_t r = part.begin; r < part.end; ++r) {
    const float* input = op.input.data + r * width;
    float* output = op.output.data + r * width;
    double sum = 0;
    for (int32_t i = 0; i < width; ++i) sum += input[i];
    const auto mean = static_cast<float>(sum / width);
    for (int32_t i = 0; i < width; ++i) output[i] = input[i] - mean;
    const float variance = task.routines.dot(output, output, width) / static_cast<float>(width);
    const float factor = 1 / math::sqrt(variance + op.epsilon);
    for (int32_t i = 0; i < width; ++i) {
      output[i] = output[i] * factor * op.gain.data[i] + op.bias.data[i];
    }
  }
}

void run(const ops::AddBias& op, const Task& task) {
  const auto width = static_cast<int32_t>(op.bias.count);
  const Range part = part_of(op.values.count / width, task.share);
  for (int64_t r = part.begin; r < part.end; ++r) {
    float* values = op.values.data + r * width;
    for (int32_t i = 0; i < width; ++i) values[i] += op.bias.data[i];
    if (op.activation == ops::Activation::tanh_gelu) apply_tanh_gelu(values, width, task.routines);
    if (op.activation == ops::Activation::gelu) {
      for (int32_t i = 0; i < width; ++i) values[i] = ops::gelu(values[i]);
    }
  }
}

void run(const ops::TurnPatches& op, const Task& task) {
  const ops::PatchHeads& shape = op.shape;
  const int32_t pairs = shape.size / 2;
  const int32_t half = pairs / 2;
  const Range part = part_of(shape.grid.count(), task.share);
  for (auto patch = static_cast<int32_t>(part.begin); patch < part.end; ++patch) {
    float sines[ops::kMaxPatchHeadSize / 2];
    float cosines[ops::kMaxPatchHeadSize / 2];
    task.routines.sin_cos(op.frequencies.data, half, static_cast<float>(shape.grid.row_of(patch)),
                          sines, cosines);
    task.routines.sin_cos(op.frequencies.data, half,
                          static_cast<float>(shape.grid.column_of(patch)), sines + half,
                          cosines + half);
    for (int32_t line = 0; line < 3 * shape.heads; ++line) {
      const float* input = op.input.data + patch * op.bias.count + line * shape.size;
      const float* bias = op.bias.data + line * shape.size;
      float* output = op.output.data + shape.offset(line, patch);
      for (int32_t i = 0; i < shape.size; ++i) output[i] = input[i] + bias[i];
      std::fill(output + shape.size, output + shape.padded_size(), 0.0F);
      if (line >= 2 * shape.heads) continue;
      for (int32_t i = 0; i < pairs; ++i) {
        const float x = output[i];
        const float y = output[i + pairs];
        output[i] = x * cosines[i] - y * sines[i];
        output[i + pairs] = x * sines[i] + y * cosines[i];
      }
    }
  }
}

void run(const ops::PatchAttention& op, const Task& task) {
  const int64_t batches = patch_batches(op);
  const Range part = part_of(op.shape.heads * batches, task.share);
  for (int64_t item = part.begin; item < part.end; ++item) {
    attend_patches(op, static_cast<int32_t>(item / batches),
                   static_cast<int32_t>(item % batches) * kPatchesAtOnce, task.routines);
  }
}

}  // namespace varve::cpu
