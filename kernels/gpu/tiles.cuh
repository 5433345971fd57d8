#pragma once

#include "kernels/gpu/blocks.cuh"
#include "kernels/gpu/halves.cuh"
#include "kernels/gpu/products.cuh"
#include "kernels/gpu/tensor_cores.cuh"

// 128 tokens times 128 rows of weights, by one block: the inner loop of prefill.
//
// It goes through the columns 64 at a time. The weights' blocks are copied to shared memory as they
// are, and unpacked there to F16; the next step's copies run behind this step's arithmetic.
namespace varve::gpu {

inline constexpr int kTile = 128;
inline constexpr int kTileThreads = 256;
// Two blocks a multiprocessor hide each other's waits.
inline constexpr int kTileBlocks = 2;
inline constexpr int kStepColumns = HalfRows::kPadding;
inline constexpr int kStepUnits = kStepColumns / 8;

// One step's F16 values. A row's units are permuted so that eight rows fall into different banks.
struct Slab {
  uint4 units[kTile][kStepUnits];

  VARVE_DEVICE uint4& at(uint32_t row, uint32_t unit) { return units[row][unit ^ (row % 8)]; }
};

// A thread's sums. Warps lie 2 x 4 over the tile, and lanes within them as tensor cores want.
struct TileSums {
  float values[4][4][4] = {};  // [16 tokens][8 rows of weights][as multiply_add has them]

  static VARVE_DEVICE int32_t warp_token() { return threadIdx.x / kWarp / 4 * 64; }
  static VARVE_DEVICE int32_t warp_row() { return threadIdx.x / kWarp % 4 * 32; }
  // The thread has eight tokens, and four pairs of neighbouring rows.
  static VARVE_DEVICE int32_t token(int i) {
    return warp_token() + 8 * i + threadIdx.x % kWarp / 4;
  }
  static VARVE_DEVICE int32_t pair(int j) { return warp_row() / 2 + 4 * j + threadIdx.x % 4; }
  VARVE_DEVICE float& at(int i, int j, int member) { return values[i / 2][j][i % 2 * 2 + member]; }
};

#ifdef VARVE_NVIDIA_FORMS
VARVE_DEVICE void multiply_slabs(Slab& tokens, Slab& weights, TileSums& sums) {
  const uint32_t lane = threadIdx.x % kWarp;
#pragma unroll
  for (int unit = 0; unit < kStepUnits; unit += 2) {
    uint32_t b[2][4];
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      const uint32_t row = TileSums::warp_row() + 16 * j + lane / 16 * 8 + lane % 8;
      load_matrices(&weights.at(row, unit + lane / 8 % 2), b[j]);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      uint32_t a[4];
      load_matrices(&tokens.at(TileSums::warp_token() + 16 * i + lane % 16, unit + lane / 16), a);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        multiply_add(a, b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1], sums.values[i][j]);
      }
    }
  }
}
#else
VARVE_DEVICE void multiply_slabs(Slab& tokens, Slab& weights, TileSums& sums) {
#pragma unroll 1
  for (int unit = 0; unit < kStepUnits; ++unit) {
    uint4 b[8];
#pragma unroll
    for (int j = 0; j < 8; ++j) b[j] = weights.at(2 * TileSums::pair(j / 2) + j % 2, unit);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const uint4 a = tokens.at(TileSums::token(i), unit);
#pragma unroll
      for (int j = 0; j < 8; ++j)
        sums.at(i, j / 2, j % 2) = dot8(a, b[j], sums.at(i, j / 2, j % 2));
    }
  }
}
#endif

// How a format's rows travel: in pieces of one or more steps, each unpacked 32 weights at a time.
template <class F, bool = F::kQuantized>
struct RowPieces {
  static constexpr int kSteps = F::kBlockGroups > 2 ? F::kBlockGroups / 2 : 1;
  static constexpr int kBytes = 2 * kSteps / F::kBlockGroups * F::kBlockBytes;
  static constexpr int kUnits = cover_units<F>(kBytes);

  static VARVE_DEVICE void unpack(const void* piece, int32_t group, uint4 (&units)[4]) {
    const quant::Group decoded = load_group<F>(piece, group);
    const __half2 offset = __float2half2_rn(decoded.offset);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const __half2 scale =
          __float2half2_rn(decoded.scale * static_cast<float>(decoded.half_scales[i / 2]));
      // As the low bits of an F16 of 1024, a byte plus 128 needs no conversion.
      const auto widen = [&](uint32_t bytes) {
        const __half2 integers =
            __hsub2(as_halves((bytes & 0x00FF00FF) ^ 0x64806480), as_halves(0x64806480));
        return as_word(F::kHasOffset ? __hfma2(integers, scale, offset) : __hmul2(integers, scale));
      };
      const uint32_t first = decoded.words[2 * i];
      const uint32_t second = decoded.words[2 * i + 1];
      units[i] = make_uint4(widen(first), widen(first >> 8), widen(second), widen(second >> 8));
    }
  }
};

template <class F>
struct RowPieces<F, false> {
  static constexpr int kSteps = 1;
  static constexpr int kBytes = kStepColumns * F::kBytes;
  static constexpr int kUnits = kBytes / 16;

  static VARVE_DEVICE void unpack(const void* piece, int32_t group, uint4 (&units)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const auto values = static_cast<const Octet<F::kType>*>(piece)[4 * group + i];
      units[i] = make_uint4(pack_f16(values[0], values[2]), pack_f16(values[1], values[3]),
                            pack_f16(values[4], values[6]), pack_f16(values[5], values[7]));
    }
  }
};

template <class F>
struct TileMemory {
  Slab weights;
  // An odd number of units spreads the rows over the banks.
  uint4 pieces[kTile][RowPieces<F>::kUnits | 1];
  Slab tokens[2];

  // Only a card that copies in the background uses the second slab of tokens.
  static uint32_t bytes(const Card& card) {
    return sizeof(TileMemory) - (card.copies_in_background ? 0 : sizeof(Slab));
  }
};

// One tile of a product.
struct TileWork {
  PairedMatrix matrix;
  int32_t first_pair = 0;
  uint32_t row_bytes = 0;
  int32_t columns = 0;
  int32_t tokens = 0;  // at most kTile
  bool accumulate = false;
};

// `input_row(i)` is the row of `input` that is the tile's token i.
template <class F, class InputRow>
VARVE_DEVICE void multiply_tile(const TileWork& work, const HalfRows& input, InputRow input_row,
                                TileSums& sums) {
  using Pieces = RowPieces<F>;
  extern __shared__ uint4 dynamic_memory[];
  auto& memory = *reinterpret_cast<TileMemory<F>*>(dynamic_memory);
  const uint32_t own_row = threadIdx.x / 2;
  const uint32_t own_group = threadIdx.x % 2;
  const std::byte* row =
      row_of_pair(work.matrix, work.row_bytes, work.first_pair + own_row / 2, own_row % 2);
  const int32_t steps = input.row_units / kStepUnits;

  const auto cover_of = [&](int32_t step) {
    const int32_t at = step / Pieces::kSteps * Pieces::kBytes;
    return Cover(row + at, min(static_cast<int32_t>(work.row_bytes) - at, Pieces::kBytes));
  };
  const auto copy_piece = [&](int32_t step) {
    const Cover cover = cover_of(step);
#pragma unroll
    for (int first = 0; first < Pieces::kUnits; first += 2) {
      const int32_t unit = first + own_group;
      if (unit < cover.count) start_copy(&memory.pieces[own_row][unit], cover.units + unit);
    }
  };
  uint32_t token_units[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int32_t token = min(32 * i + static_cast<int32_t>(threadIdx.x / 8), work.tokens - 1);
    token_units[i] = input_row(token) * input.row_units + threadIdx.x % 8;
  }
  const auto slab_of = [&](int32_t step) -> Slab& {
    return memory.tokens[kCopiesInBackground ? step % 2 : 0];
  };
  const auto copy_tokens = [&](int32_t step) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      start_copy(&slab_of(step).at(32 * i + threadIdx.x / 8, threadIdx.x % 8),
                 input.units + step * kStepUnits + token_units[i]);
    }
  };

  copy_piece(0);
  if (kCopiesInBackground) copy_tokens(0);
  for (int32_t step = 0; step < steps; ++step) {
    // Two neighbouring lanes copy a row's piece and are the only ones to read it.
    finish_copies();
    sync_warp();
    uint4 unpacked[4];
    Pieces::unpack(reinterpret_cast<const uint8_t*>(memory.pieces[own_row]) + cover_of(step).skip,
                   step % Pieces::kSteps * 2 + own_group, unpacked);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int32_t unit = 4 * own_group + i;
      const bool inside = (step * kStepUnits + unit) * 8 < work.columns;
      memory.weights.at(own_row, unit) = inside ? unpacked[i] : make_uint4(0, 0, 0, 0);
    }
    if (!kCopiesInBackground) copy_tokens(step);
    if (step + 1 < steps) {
      if ((step + 1) % Pieces::kSteps == 0) copy_piece(step + 1);
      if (kCopiesInBackground) copy_tokens(step + 1);
    }
    __syncthreads();
    if (TileSums::warp_token() < work.tokens) multiply_slabs(slab_of(step), memory.weights, sums);
  }
}

// Not inlined: every format's kernel has 32 of these.
__device__ __noinline__ inline float gated_product(float gate, float up) {
  return math::silu(gate) * up;
}

// Unless gated, the matrix has an even number of rows. `output_row(i)` takes token i's results.
template <class InputRow, class OutputRow>
VARVE_DEVICE void store_tile(const TileWork& work, const HalfRows& input, InputRow input_row,
                             OutputRow output_row, TileSums& sums) {
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int32_t token = TileSums::token(i);
    if (token >= work.tokens) break;
    const float scale = input.scales[input_row(token)];
    float* output = work.matrix.output + int64_t{output_row(token)} * work.matrix.rows;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int32_t pair = work.first_pair + TileSums::pair(j);
      if (pair >= work.matrix.pairs()) break;
      const float2 sum = make_float2(sums.at(i, j, 0) * scale, sums.at(i, j, 1) * scale);
      if (work.matrix.up != nullptr) {
        output[pair] = gated_product(sum.x, sum.y);
        continue;
      }
      float2& both = reinterpret_cast<float2*>(output)[pair];
      both = work.accumulate ? make_float2(both.x + sum.x, both.y + sum.y) : sum;
    }
  }
}

}  // namespace varve::gpu
