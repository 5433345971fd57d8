#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/execute.h"
#include "kernels/quant/dot.h"

// The inner loops of the CPU's kernels. Each instruction set has them all, and gives the bits of
// scalar_routines.cpp. Operations are written once, on top of them.
namespace varve::cpu {

// Sixteen consecutive RoundedGroups, side by side: the last index is the group's lane. Lanes past
// the end of a row are zero.
struct RoundedChunk {
  uint32_t words[quant::kGroupWords][quant::kLanes];
  float scale[quant::kLanes];
  float scaled_sum[quant::kLanes];  // scale * sum
  int32_t sum[quant::kLanes];
  uint32_t half_sums[quant::kLanes];  // two int16: the first half's above the second's
  // The order in which shifts unpack Q2_0: of each half, word k has values k, k + 4, k + 8, k + 12.
  uint32_t strided_words[quant::kGroupWords][quant::kLanes];
};

inline constexpr int32_t kChunkColumns = quant::kLanes * quant::kGroupSize;

constexpr int64_t rounded_chunks(int64_t columns) {
  return (columns + kChunkColumns - 1) / kChunkColumns;
}

// A row of activations, and where its products go.
struct ProductRow {
  const float* input;           // read by float weights
  const RoundedChunk* rounded;  // read by quantised weights
  float* output;                // a value for each row of weights
};

// Passing this many rows at once shares the work on the weights well.
inline constexpr int32_t kProductRows = 64;

inline constexpr int32_t kTileTokens = 128;

// One head's cached keys, or values, of some tokens.
struct CacheTile {
  ops::KvType type;
  int32_t head_size;
  int32_t count;  // 1 to kTileTokens
  const std::byte* vectors[kTileTokens];
  const float* scales[kTileTokens];  // for int8
  const CacheTile* next;             // is prefetched while this one is read; may be this one
};

// The delta net's state is worked on in strips of this many columns, which do not mix.
inline constexpr int32_t kStripColumns = 32;
using StripRow = float[kStripColumns];

// A token as ops::DeltaNet's recurrence sees it.
struct DeltaToken {
  const float* query;
  const float* key;
  const float* value;  // the strip's part
  float decay;
  float strength;
};

struct LogitSummary {
  float largest = -math::kInfinity;
  uint64_t hash = 0;
  int32_t non_finite = 0;
};

struct Tally {
  int32_t count = 0;
  uint64_t sum = 0;
};

struct Routines {
  // Fills rounded_chunks(columns) chunks; `columns` is a multiple of 32.
  void (*round)(const float* input, int32_t columns, RoundedChunk* rounded);
  // Every row of `weights` times each of `rows`, as kernels/quant/dot.h specifies.
  void (*multiply)(const ops::Matrix& weights, std::span<const ProductRow> rows, bool accumulate);
  // In the order of quant::dot_floats().
  float (*dot)(const float* a, const float* b, int32_t count);
  // output = silu(gate) * up; `output` may be either.
  void (*gate)(const float* gate, const float* up, int32_t count, float* output);
  // output = sigmoid(gate) * values; likewise.
  void (*sigmoid_gate)(const float* gate, const float* values, int32_t count, float* output);
  // `count` is a multiple of 16.
  void (*to_f16)(const float* values, int32_t count, uint16_t* halves);
  // Of position * frequencies[i].
  void (*sin_cos)(const float* frequencies, int32_t count, float position, float* sines,
                  float* cosines);

  // scores[h * kTileTokens + t] = dot(queries[h], key t). Scores past keys.count become garbage.
  void (*score)(const CacheTile& keys, const float* queries, int32_t heads, float* scores);
  // -infinity for none.
  float (*largest)(const float* values, int32_t count);
  // Each value becomes exp((value - largest) * scale). Returns their sum, taken in 16 lanes.
  float (*exponentiate)(float* values, int32_t count, float largest, float scale);
  // For each t in order: sums[h][d] = fma(weights[h * kTileTokens + t], value t [d], sums[h][d]).
  void (*add_weighted)(const CacheTile& values, const float* weights, int32_t heads, float* sums);

  // Takes a token into `size` rows of a strip, and gives the strip's part of its output.
  void (*step_strip)(const DeltaToken& token, int32_t size, StripRow* strip, float* output);

  LogitSummary (*summarize)(const float* logits, int32_t count);
  // math::sampling_weight() of each logit.
  void (*weigh)(const float* logits, int32_t count, float largest, float coldness,
                uint32_t* weights);
  // Of the weights that are at least `least`.
  Tally (*tally)(const uint32_t* weights, int32_t count, uint32_t least);

  // The inner loops of the probes; `bytes` is a multiple of 4,096.
  uint32_t (*read_all)(const std::byte* data, uint64_t bytes);
  uint32_t (*multiply_in_registers)(uint64_t multiply_adds);
};

const Routines& routines(Isa isa);

extern const Routines kScalarRoutines;
namespace avx2 {
extern const Routines kRoutines;
}
namespace avx512 {
extern const Routines kRoutines;
}

inline void sin_cos_each(const float* frequencies, int32_t count, float position, float* sines,
                         float* cosines) {
  for (int32_t i = 0; i < count; ++i) {
    const math::SinCos turn = math::sin_cos(position * frequencies[i]);
    sines[i] = turn.sin;
    cosines[i] = turn.cos;
  }
}

}  // namespace varve::cpu
