// Matrix products with F32, F16 and BF16 weights, which see the activations unrounded. Column c
// goes to lane c mod 16. A register tile holds the sums of a few rows of weights times a few
// inputs, so that each load is used several times.
#pragma once

#include "kernels/cpu/vector/lanes.h"
#include "kernels/cpu/vector/prefetch.h"

namespace varve::cpu::VARVE_ISA {

// Calls f(first, size) on nearly equal parts of `count` items; `size` is a compile-time constant of
// at most kMost.
template <int32_t kMost>
VARVE_INLINE void with_constant(int32_t first, int32_t size, auto& f) {
  if constexpr (kMost > 1) {
    if (size < kMost) return with_constant<kMost - 1>(first, size, f);
  }
  f(first, std::integral_constant<int32_t, kMost>{});
}

template <int32_t kMost>
VARVE_INLINE void in_tiles(int32_t count, auto&& f) {
  for (int32_t first = 0; first < count;) {
    const int32_t left = count - first;
    const int32_t size = left <= kMost ? left : std::min(kMost, (left + 1) / 2);
    with_constant<kMost>(first, size, f);
    first += size;
  }
}

template <TensorType kType>
VARVE_INLINE Floats load_floats(const std::byte* row, int64_t column) {
  if constexpr (kType == TensorType::f32) return load<Floats>(row + 4 * column);
  if constexpr (kType == TensorType::f16) return load_f16(row + 2 * column);
  if constexpr (kType == TensorType::bf16) return Floats(load_u16(row + 2 * column) << 16);
}

template <TensorType kType>
struct WeightRow {
  static constexpr int32_t kBytes = quant::Format<kType>::kBytes;

  const std::byte* data;
  int64_t stride;

  VARVE_INLINE Floats at(int64_t column) const { return load_floats<kType>(data, column); }
  // A tile's first row asks for as much as the whole tile reads, in the order of the addresses.
  template <int32_t kRows>
  VARVE_INLINE void prefetch_for_tile(int32_t own_row, int64_t column) const {
    if (own_row != 0) return;
    prefetch<kRows * quant::kLanes * kBytes>(data,
                                             kRows * (stride + column * kBytes) + kPrefetchBytes);
  }
};

// One input is bound by memory, which is quicker in fewer streams.
template <int32_t kInputs>
inline constexpr int32_t kTileRows = kInputs == 1 ? 2 : kFloatTileWeights;

// The lanes of rows[0] to rows[kTileRows - 1], which are a block's from `first_row` on,
// times kInputs inputs. `columns` is a multiple of 16.
template <int32_t kInputs, class Row>
VARVE_INLINE void multiply_tile(const Row* rows, const float* const* inputs, int32_t columns,
                                int32_t first_row, LaneBlock* blocks) {
  Floats lanes[kInputs][kTileRows<kInputs>][kParts] = {};
  for (int64_t column = 0; column < columns; column += quant::kLanes) {
    VARVE_UNROLL
    for (int32_t part = 0; part < kParts; ++part) {
      Floats weights[kTileRows<kInputs>];
      VARVE_UNROLL
      for (int32_t r = 0; r < kTileRows<kInputs>; ++r) {
        if (part == 0) rows[r].template prefetch_for_tile<kTileRows<kInputs>>(r, column);
        weights[r] = rows[r].at(column + part * kWidth);
      }
      VARVE_UNROLL
      for (int32_t i = 0; i < kInputs; ++i) {
        const auto input = load<Floats>(inputs[i] + column + part * kWidth);
        VARVE_UNROLL
        for (int32_t r = 0; r < kTileRows<kInputs>; ++r) {
          lanes[i][r][part] = fma(weights[r], input, lanes[i][r][part]);
        }
      }
    }
  }
  VARVE_UNROLL
  for (int32_t i = 0; i < kInputs; ++i) {
    VARVE_UNROLL
    for (int32_t at = 0; at < kTileRows<kInputs> * kParts; ++at) {
      blocks[i].rows[first_row + at / kParts][at % kParts] = lanes[i][at / kParts][at % kParts];
    }
  }
}

// Fills a LaneBlock for each input, from up to kWidth rows.
template <int32_t kInputs, class Row>
void multiply_block(const Row* rows, int32_t count, const float* const* inputs, int32_t columns,
                    LaneBlock* blocks) {
  if (count < kWidth) std::memset(blocks, 0, kInputs * sizeof(LaneBlock));
  for (int32_t first = 0; first < count; first += kTileRows<kInputs>) {
    Row tile[kTileRows<kInputs>];
    VARVE_UNROLL
    for (int32_t r = 0; r < kTileRows<kInputs>; ++r) tile[r] = rows[std::min(first + r, count - 1)];
    multiply_tile<kInputs>(tile, inputs, columns, first, blocks);
  }
}

// The columns after the last multiple of 16.
template <class F>
void add_last_columns(const std::byte* row, const float* input, int32_t columns, Floats* lanes) {
  for (int32_t c = columns / quant::kLanes * quant::kLanes, lane = 0; c < columns; ++c, ++lane) {
    Floats& part = lanes[lane / kWidth];
    part[lane % kWidth] = math::fma(F::load(row, c), input[c], part[lane % kWidth]);
  }
}

template <class F>
void multiply_floats(const ops::Matrix& weights, std::span<const ProductRow> inputs,
                     bool accumulate) {
  const int64_t stride = int64_t{weights.columns} * F::kBytes;
  const int32_t whole = weights.columns / quant::kLanes * quant::kLanes;
  PagesAhead pages(weights.data.data);
  for (int32_t first = 0; first < weights.rows; first += kWidth) {
    const int32_t count = std::min(kWidth, weights.rows - first);
    pages.reach((first + count) * stride);
    WeightRow<F::kType> rows[kWidth];
    for (int32_t r = 0; r < count; ++r)
      rows[r] = {weights.data.data + (first + r) * stride, stride};
    in_tiles<kFloatTileInputs>(inputs.size(), [&](int32_t at, auto size) {
      const float* values[size];
      LaneBlock blocks[size];
      for (int32_t i = 0; i < size; ++i) values[i] = inputs[at + i].input;
      multiply_block<size>(rows, count, values, whole, blocks);
      for (int32_t i = 0; i < size; ++i) {
        for (int32_t r = 0; whole < weights.columns && r < count; ++r) {
          add_last_columns<F>(rows[r].data, values[i], weights.columns, blocks[i].rows[r]);
        }
        finish(blocks[i], count, accumulate, inputs[at + i].output + first);
      }
    });
  }
}

inline float dot(const float* a, const float* b, int32_t count) {
  Floats lanes[kParts] = {};
  for (int32_t at = 0; at + quant::kLanes <= count; at += quant::kLanes) {
    VARVE_UNROLL
    for (int32_t part = 0; part < kParts; ++part) {
      lanes[part] = fma(load<Floats>(a + at + part * kWidth), load<Floats>(b + at + part * kWidth),
                        lanes[part]);
    }
  }
  VARVE_UNROLL
  for (int32_t part = 0; part < kParts; ++part) {
    const int32_t at = count / quant::kLanes * quant::kLanes + part * kWidth;
    const int32_t left = std::min(kWidth, count - at);
    if (left > 0)
      lanes[part] = fma(load_first(a + at, left), load_first(b + at, left), lanes[part]);
  }
  return reduce_row(lanes);
}

}  // namespace varve::cpu::VARVE_ISA
