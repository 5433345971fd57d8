// The general product of quantised weights and int8 activations, for every format and any number of
// inputs.
//
// Weights are used as the file holds them, with no repacking, because the GPU reads the same bytes.
// They are transposed as they are unpacked, so that each lane of a vector owns one group. A group's
// sum then needs no work across lanes, and lands in the lane that the specification gives it. One
// input streams through the rows from start to end. With several, each unpacked slice stays in
// registers while the inputs go by.
#pragma once

#include "kernels/cpu/vector/input_slice.h"
#include "kernels/cpu/vector/prefetch.h"
#include "kernels/cpu/vector/sliced_matrix.h"

namespace varve::cpu::VARVE_ISA {

// quant::accumulate_group(), in every lane.
template <class U, bool kEnds>
VARVE_INLINE Floats accumulate_slice(const Slice& weights, InputSlice<U, kEnds> input,
                                     Floats lanes) {
  return input.add_to_lanes(group_totals(weights, std::array{input})[0], weights, lanes);
}

// The first four lanes of consecutive rows of a LaneBlock.
struct FourOfEachRow {
  static constexpr int32_t offset(int32_t lane) { return lane / 4 * sizeof(LaneBlock::rows[0]); }
};

// Adds the rows' short ends, times every input.
template <class U, size_t kInputs>
VARVE_INLINE void accumulate_ends(const JoinedEnds<U>& ends, int32_t rows, int32_t s,
                                  std::span<const ProductRow, kInputs> inputs, LaneBlock* blocks) {
  for (int32_t row = 0; row < rows; row += JoinedEnds<U>::kRowsInSlice) {
    Slice slice;
    U::unpack(ends.from(row), slice);
    for (size_t i = 0; i < inputs.size(); ++i) {
      auto* lanes = reinterpret_cast<uint8_t*>(&blocks[i].rows[row][s % kParts]);
      const InputSlice<U, true> input(inputs[i].rounded, s);
      store_fours<FourOfEachRow>(
          lanes, accumulate_slice(slice, input, load_fours<FourOfEachRow, 0>(lanes)));
    }
  }
}

// One row of input: reads the weights from start to end.
template <class U>
void multiply_one(const ops::Matrix& weights, const ProductRow& input, bool accumulate) {
  SlicedMatrix<U> matrix(weights);
  const RoundedChunk* rounded = input.rounded;
  PagesAhead pages(matrix.data);
  LaneBlock block{};
  JoinedEnds<U> ends;
  for (int32_t first = 0; first < weights.rows; first += kWidth) {
    const int32_t rows = std::min(kWidth, weights.rows - first);
    matrix.prepare(first + rows);
    for (int32_t r = 0; r < rows; ++r) {
      const uint8_t* blocks = matrix.at(first + r, 0);
      pages.reach((first + r + 1) * matrix.stride);
      Floats lanes[kParts] = {};
      for (int32_t chunk = 0; chunk * kParts < matrix.slices; ++chunk) {
        VARVE_UNROLL
        for (int32_t part = 0; part < kParts; ++part, blocks += U::kSliceBytes) {
          if (part > 0 && chunk * kParts + part == matrix.slices) break;
          prefetch_ahead_of<U::kSliceBytes>(blocks);
          Slice slice;
          U::unpack(matrix.readable(blocks), slice);
          lanes[part] = accumulate_slice(slice, InputSlice<U>(rounded + chunk, part), lanes[part]);
        }
      }
      if (matrix.has_short_ends()) {
        prefetch_ahead_of<U::kSliceBytes * kEndGroups / kWidth>(blocks);
        ends.take(r, blocks);
      }
      VARVE_UNROLL
      for (int32_t part = 0; part < kParts; ++part) block.rows[r][part] = lanes[part];
    }
    if (matrix.has_short_ends())
      accumulate_ends(ends, rows, matrix.slices, std::span<const ProductRow, 1>(&input, 1), &block);
    finish(block, rows, accumulate, input.output + first);
  }
}

// Their lanes, and a slice of each, fit in the first-level cache.
inline constexpr int32_t kInputsAtOnce = 22;

// Adds slice `s` of some rows of weights, which stay in registers, times the inputs kAt.
template <class U, size_t... kAt>
VARVE_INLINE void accumulate_tile(const Slice* slices, int32_t s, int32_t row,
                                  const ProductRow* inputs, LaneBlock* blocks,
                                  std::index_sequence<kAt...> /*unused*/) {
  const std::array tile{InputSlice<U>(inputs[kAt].rounded, s)...};
  constexpr size_t kInputs = sizeof...(kAt);
  Floats lanes[kQuantizedTileWeights][kInputs];
  VARVE_UNROLL
  for (int32_t r = 0; r < kQuantizedTileWeights; ++r) {
    const std::array totals = group_totals(slices[r], tile);
    VARVE_UNROLL
    for (size_t i = 0; i < kInputs; ++i)
      lanes[r][i] = tile[i].add_to_lanes(totals[i], slices[r], blocks[i].rows[row + r][s % kParts]);
  }
  VARVE_UNROLL
  for (int32_t r = 0; r < kQuantizedTileWeights; ++r) {
    VARVE_UNROLL
    for (size_t i = 0; i < kInputs; ++i) blocks[i].rows[row + r][s % kParts] = lanes[r][i];
  }
}

// The same for every input.
template <class U, size_t kInputs>
VARVE_INLINE void accumulate_inputs(const Slice* slices, int32_t s, int32_t row,
                                    std::span<const ProductRow, kInputs> inputs,
                                    LaneBlock* blocks) {
  static_assert(kQuantizedTileInputs <= 2, "at most one input is left over");
  size_t i = 0;
  for (; i + kQuantizedTileInputs <= inputs.size(); i += kQuantizedTileInputs) {
    accumulate_tile<U>(slices, s, row, &inputs[i], blocks + i,
                       std::make_index_sequence<kQuantizedTileInputs>());
  }
  if (kQuantizedTileInputs > 1 && i < inputs.size())
    accumulate_tile<U>(slices, s, row, &inputs[i], blocks + i, std::index_sequence<0>());
}

// Up to kWidth rows of weights times up to kInputsAtOnce inputs. If it `fetches_next`, it brings
// the rows after them into the cache meanwhile, in the order of their addresses.
template <class U, size_t kInputs>
VARVE_INLINE void accumulate_rows(const SlicedMatrix<U>& matrix, int32_t first, int32_t rows,
                                  std::span<const ProductRow, kInputs> inputs, bool fetches_next,
                                  LaneBlock* blocks) {
  SliceWalk<U> walk(matrix, first, rows);
  const uint8_t* start = matrix.at(first, 0);
  const int64_t stride = matrix.stride;
  int64_t ahead = std::max<int64_t>(kWidth * stride, kPrefetchBytes);
  for (int32_t s = 0, later = matrix.slices - 1; later >= 0; ++s, --later) {
    const int64_t slice_bytes = std::min<int64_t>(U::kSliceBytes, stride - s * U::kSliceBytes);
    const uint8_t* at = start + s * U::kSliceBytes;
    for (int32_t row = 0; row < rows; row += kQuantizedTileWeights) {
      Slice slices[kQuantizedTileWeights];
      VARVE_UNROLL
      for (int32_t r = 0; r < kQuantizedTileWeights; ++r) {
        if (fetches_next)
          prefetch<U::kSliceBytes>(start, std::exchange(ahead, ahead + slice_bytes));
        if constexpr (kParts == 1)
          prefetch<U::kSliceBytes, first_level>(at, 2 * kQuantizedTileWeights * stride);
        walk.unpack(row + r, at, later, slices[r]);
        // A tile that reaches past the last row repeats it.
        if (r + 1 == kQuantizedTileWeights || row + r + 1 < rows) at += stride;
      }
      accumulate_inputs<U>(slices, s, row, inputs, blocks);
    }
  }
  if (matrix.has_short_ends() && fetches_next) prefetch<U::kSliceBytes * kEndGroups>(start, ahead);
}

// With kInputs = 1, the loops over the inputs vanish.
template <class U, size_t kInputs>
void multiply_many(const ops::Matrix& weights, std::span<const ProductRow> all_inputs,
                   bool accumulate) {
  SlicedMatrix<U> matrix(weights);
  LaneBlock blocks[kInputsAtOnce];
  JoinedEnds<U> ends;
  const size_t passes = (all_inputs.size() + kInputsAtOnce - 1) / kInputsAtOnce;
  for (int32_t first = 0; first < weights.rows; first += kWidth) {
    const int32_t rows = std::min(kWidth, weights.rows - first);
    matrix.prepare(first + rows);
    for (size_t pass = 0, begin = 0; pass < passes; ++pass) {
      const std::span<const ProductRow, kInputs> inputs(
          all_inputs.subspan(begin, (all_inputs.size() - begin) / (passes - pass)));
      begin += inputs.size();
      std::memset(blocks, 0, inputs.size() * sizeof(LaneBlock));
      if (matrix.has_short_ends() && pass == 0) {
        for (int32_t r = 0; r < rows; ++r) ends.take(r, matrix.at(first + r, matrix.slices));
      }
      accumulate_rows(matrix, first, rows, inputs, kInputs == 1 || pass == 0, blocks);
      if (matrix.has_short_ends()) accumulate_ends(ends, rows, matrix.slices, inputs, blocks);
      for (size_t i = 0; i < inputs.size(); ++i)
        finish(blocks[i], rows, accumulate, inputs[i].output + first);
    }
  }
}

template <class U>
void multiply_quantized(const ops::Matrix& weights, std::span<const ProductRow> inputs,
                        bool accumulate) {
  if (inputs.size() != 1) return multiply_many<U, std::dynamic_extent>(weights, inputs, accumulate);
  if constexpr (U::kLooksAhead) {
    multiply_many<U, 1>(weights, inputs, accumulate);
  } else {
    multiply_one<U>(weights, inputs[0], accumulate);
  }
}

}  // namespace varve::cpu::VARVE_ISA
