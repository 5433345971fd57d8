// Attention's two inner loops over a tile of the KV cache: queries times keys, which reuses the
// float product with keys as its rows, and the weighted sum of the values. Each vector is converted
// from F16 or int8 once for several heads, and the next tile is prefetched meanwhile.
#pragma once

#include "kernels/cpu/vector/float_products.h"

namespace varve::cpu::VARVE_ISA {

template <ops::KvType kType>
struct CachedRow {
  const std::byte* data;
  const float* scales;
  const std::byte* next;

  VARVE_INLINE static CachedRow of(const CacheTile& tile, int32_t token) {
    return {tile.vectors[token], tile.scales[token],
            tile.next->vectors[std::min(token, tile.next->count - 1)]};
  }

  VARVE_INLINE Floats at(int64_t column) const {
    if constexpr (kType == ops::KvType::int8) {
      return scales[uint64_t(column) / quant::kGroupSize] * to_floats(load_int8(data + column));
    } else {
      return load_floats<kType == ops::KvType::f16 ? TensorType::f16 : TensorType::f32>(data,
                                                                                        column);
    }
  }
  VARVE_INLINE void prefetch_after(int64_t column) const {
    constexpr int64_t kBytes = kType == ops::KvType::int8 ? 1 : ops::kv_head_bytes(kType, 1);
    prefetch<1>(next, column * kBytes);
  }
  template <int32_t kRows>
  VARVE_INLINE void prefetch_for_tile(int32_t /*own_row*/, int64_t column) const {
    prefetch_after(column);
  }
};

template <ops::KvType kType>
void score_as(const CacheTile& keys, const float* queries, int32_t heads, float* scores) {
  for (int32_t first = 0; first < keys.count; first += kWidth) {
    const int32_t count = std::min(kWidth, keys.count - first);
    CachedRow<kType> rows[kWidth];
    for (int32_t r = 0; r < count; ++r) rows[r] = CachedRow<kType>::of(keys, first + r);
    in_tiles<kFloatTileInputs>(heads, [&](int32_t head, auto size) {
      const float* inputs[size];
      LaneBlock blocks[size];
      for (int32_t i = 0; i < size; ++i) inputs[i] = queries + (head + i) * keys.head_size;
      multiply_block<size>(rows, count, inputs, keys.head_size, blocks);
      for (int32_t i = 0; i < size; ++i)
        store(scores + (head + i) * kTileTokens + first, reduce(blocks[i]));
    });
  }
}

// 32 dimensions of kHeads heads stay in registers while the tokens go by.
template <ops::KvType kType, int32_t kHeads>
void add_weighted_strip(const CacheTile& values, int32_t column, const float* weights,
                        float* sums) {
  constexpr int32_t kVectors = 32 / kWidth;
  const auto place = [&](int32_t at) {
    return sums + at / kVectors * values.head_size + column + at % kVectors * kWidth;
  };
  Floats totals[kHeads * kVectors];
  VARVE_UNROLL
  for (int32_t at = 0; at < kHeads * kVectors; ++at) totals[at] = load<Floats>(place(at));
  for (int32_t t = 0; t < values.count; ++t) {
    const auto row = CachedRow<kType>::of(values, t);
    row.prefetch_after(column);
    if constexpr (kType == ops::KvType::f32) row.prefetch_after(column + 16);
    VARVE_UNROLL
    for (int32_t v = 0; v < kVectors; ++v) {
      const Floats value = row.at(column + v * kWidth);
      VARVE_UNROLL
      for (int32_t h = 0; h < kHeads; ++h) {
        totals[h * kVectors + v] =
            fma(splat(weights[h * kTileTokens + t]), value, totals[h * kVectors + v]);
      }
    }
  }
  VARVE_UNROLL
  for (int32_t at = 0; at < kHeads * kVectors; ++at) store(place(at), totals[at]);
}

template <ops::KvType kType>
void add_weighted_as(const CacheTile& values, const float* weights, int32_t heads, float* sums) {
  for (int32_t column = 0; column < values.head_size; column += 32) {
    in_tiles<kValueTileHeads>(heads, [&](int32_t head, auto size) {
      add_weighted_strip<kType, size>(values, column, weights + head * kTileTokens,
                                      sums + head * values.head_size);
    });
  }
}

inline void score(const CacheTile& keys, const float* queries, int32_t heads, float* scores) {
  using enum ops::KvType;
  (keys.type == f16   ? score_as<f16>
   : keys.type == f32 ? score_as<f32>
                      : score_as<int8>)(keys, queries, heads, scores);
}

inline void add_weighted(const CacheTile& values, const float* weights, int32_t heads,
                         float* sums) {
  using enum ops::KvType;
  (values.type == f16   ? add_weighted_as<f16>
   : values.type == f32 ? add_weighted_as<f32>
                        : add_weighted_as<int8>)(values, weights, heads, sums);
}

}  // namespace varve::cpu::VARVE_ISA
