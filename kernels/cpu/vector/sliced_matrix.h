// Finding the slices of a matrix, and its two awkward edges: an unpacker reads a little past its
// slice, which it must not do at the matrix's end; and where rows end in only four groups, the ends
// of several rows share one vector.
#pragma once

#include "kernels/cpu/vector/iq_formats.h"
#include "kernels/cpu/vector/k_formats.h"
#include "kernels/cpu/vector/plain_formats.h"

namespace varve::cpu::VARVE_ISA {

// Rows of 640 weights end in this many groups, which would leave most of a slice empty.
inline constexpr int32_t kEndGroups = 4;

// Nothing past the matrix's end is read, since a mapped file may end there.
template <class U>
class SlicedMatrix {
 public:
  explicit SlicedMatrix(const ops::Matrix& matrix)
      : groups(matrix.columns / quant::kGroupSize),
        slices(has_short_ends() ? groups / kWidth : (groups + kWidth - 1) / kWidth),
        stride(int64_t{groups} / U::kBlockGroups * U::kBlockBytes),
        data(reinterpret_cast<const uint8_t*>(matrix.data.data)),
        end_(data + matrix.rows * stride) {}

  // Must come before any row below `end_row` is unpacked.
  VARVE_INLINE void prepare(int64_t end_row) {
    if (has_tail_ || end_ - data - end_row * stride >= kReach) return;
    const int64_t bytes = std::min<int64_t>(kReach, end_ - data);
    std::memcpy(tail_ + kReach - bytes, end_ - bytes, bytes);
    std::memset(tail_ + kReach, 0, kReach);
    has_tail_ = true;
  }

  VARVE_INLINE const uint8_t* at(int32_t row, int32_t s) const {
    return data + row * stride + s * U::kSliceBytes;
  }

  // Where an Unpacker may read the slice that begins at `blocks`. A row's last slice may run into
  // the next row. Those lanes meet inputs of zero, and add nothing unless a scale there is not
  // finite, which spoils the whole result anyway.
  VARVE_INLINE const uint8_t* readable(const uint8_t* blocks) const {
    if (end_ - blocks >= kReach) [[likely]]
      return blocks;
    asm("");  // keeps this a branch, which is cheaper than working out both addresses
    return tail_ + kReach - (end_ - blocks);
  }

  // Then `slices` does not count the last kEndGroups groups.
  VARVE_INLINE bool has_short_ends() const {
    return U::kBlockGroups <= kEndGroups && groups % kWidth == kEndGroups;
  }

  // Of a row.
  const int32_t groups;
  const int32_t slices;
  const int64_t stride;
  const uint8_t* const data;

 private:
  static constexpr int32_t kReach = U::kSliceBytes + kSliceOverreach;

  const uint8_t* const end_;
  bool has_tail_ = false;
  uint8_t tail_[2 * kReach];  // the matrix's last bytes, and zeros
};

// The short ends of up to kWidth rows, one after the other, so that they fill whole slices.
template <class U>
class JoinedEnds {
 public:
  static constexpr int32_t kRowsInSlice = kWidth / kEndGroups;

  VARVE_INLINE void take(int32_t row, const uint8_t* end) {
    std::memcpy(bytes_ + row * kEndBytes, end, kEndBytes);
  }
  VARVE_INLINE const uint8_t* from(int32_t row) const { return bytes_ + row * kEndBytes; }

 private:
  static constexpr int32_t kEndBytes = U::kSliceBytes / kRowsInSlice;

  alignas(64) uint8_t bytes_[kWidth * kEndBytes + kSliceOverreach] = {};
};

// Unpacks slice 0 of each of up to kWidth rows, then slice 1 of each, and so on. Where the format
// looks ahead, a LookUp's steps are a slice apart, so that none waits for the one before it.
template <class U>
class SliceWalk {
  static_assert(!U::kLooksAhead || kQuantizedTileWeights == 1, "a tile may unpack a slice twice");

 public:
  VARVE_INLINE SliceWalk(const SlicedMatrix<U>& matrix, int32_t first_row, int32_t rows)
      : matrix_(matrix) {
    if constexpr (U::kLooksAhead) {
      for (int32_t row = 0; row < rows; ++row) note(row, matrix.at(first_row + row, 0));
      for (int32_t row = 0; row < rows; ++row) {
        ahead_[row].fetch();
        if (matrix.slices > 1) note(row, matrix.at(first_row + row, 1));
      }
    }
  }

  // `later` counts the row's slices after this one.
  VARVE_INLINE void unpack(size_t row, const uint8_t* at, int32_t later, Slice& slice) {
    const uint8_t* blocks = matrix_.readable(at);
    if constexpr (U::kLooksAhead) {
      ahead_[row].expand(U::flags(blocks), slice.words);
      U::unpack_scales(blocks, slice);
      if (later >= 1) ahead_[row].fetch();
      if (later >= 2) note(row, at + 2 * U::kSliceBytes);
    } else {
      U::unpack(blocks, slice);
    }
  }

 private:
  VARVE_INLINE void note(size_t row, const uint8_t* at) {
    ahead_[row].note(U::indices(matrix_.readable(at)));
  }

  const SlicedMatrix<U>& matrix_;
  typename U::Ahead ahead_[kWidth];
};

}  // namespace varve::cpu::VARVE_ISA
