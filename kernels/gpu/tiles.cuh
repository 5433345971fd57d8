#pragma once

#include "kernels/gpu/blocks.cuh"
#include "kernels/gpu/halves.cuh"
#include "kernels/gpu/products.cuh"
#include "kernels/gpu/quick_math.cuh"
#include "kernels/gpu/tiles.h"

// What the tile kernels do alike: find a tile, unpack weights and store results.
namespace varve::gpu {

struct Tile {
  PairedMatrix matrix;
  int32_t first_pair = 0;
  int32_t first_token = 0;
  int32_t tokens = 0;
  int32_t row_tile = 0;  // of dense matrices, counted through them all
};

VARVE_DEVICE int32_t tile_count(const TileJob& job) {
  return (job.expert_tiles != nullptr ? *job.expert_tile_count : job.token_tiles) * job.row_tiles;
}

VARVE_DEVICE Tile tile_at(const TileJob& job, int32_t index, int32_t tile_pairs) {
  if (job.expert_tiles != nullptr) {
    const ExpertTile tile = job.expert_tiles[index / job.row_tiles];
    return {tile.matrix, index % job.row_tiles * tile_pairs, tile.first_member, tile.members};
  }
  // Blocks that run at one time share a band of tokens, which stays in L2.
  constexpr int32_t kBand = 8;
  const int32_t band = index / (kBand * job.row_tiles) * kBand;
  const int32_t height = min(job.token_tiles - band, kBand);
  const int32_t within = index - band * job.row_tiles;
  const int32_t row_tile = job.first_row_tile + within / height;
  const PairedMatrix matrix = matrix_of_block(job.products, row_tile);
  const int32_t first = (band + within % height) * kTileTokens;
  return {matrix, (row_tile - matrix.first_block) * tile_pairs, first,
          min(job.products.tokens - first, kTileTokens), row_tile};
}

// The steps of this block's slice.
struct Steps {
  int32_t begin;
  int32_t end;

  VARVE_DEVICE Steps(const TileJob& job, int32_t step_columns)
      : begin(blockIdx.y * (job.slice_columns / step_columns)),
        end(divide_up(min(begin * step_columns + job.slice_columns, job.products.columns),
                      step_columns)) {}
};

// In shared memory: where a tile's tokens come from and go to. The last one fills the spare places.
struct alignas(16) TileTokens {
  uint32_t first_units[kTileTokens];
  uint32_t output_rows[kTileTokens];
  float scales[kTileTokens];

  // By the whole block, which may still be reading the last tile's.
  VARVE_DEVICE void find(const TileJob& job, const Tile& tile) {
    __syncthreads();
    for (int32_t token = threadIdx.x; token < kTileTokens; token += blockDim.x) {
      const int32_t place = tile.first_token + min(token, tile.tokens - 1);
      const int32_t row = job.members != nullptr ? job.members[place] : place;
      first_units[token] = row / job.members_per_input * job.input.row_units;
      output_rows[token] = row;
      scales[token] = job.input.scales[row / job.members_per_input];
    }
    __syncthreads();
  }

  // `for_each(f)` calls f(token, pair of the matrix, its two sums) for a thread's results.
  template <class ForEach>
  VARVE_DEVICE void store(const TileJob& job, const Tile& tile, ForEach for_each) const {
    const bool is_partial = job.slices > 1;
    const uint32_t width = is_partial ? 2 * job.row_tiles * job.tile_pairs : tile.matrix.rows;
    float* output = in_global_memory(
        is_partial ? &job.partial_sums[tile.matrix.first_block * job.tile_pairs].x +
                         blockIdx.y * job.products.tokens * width
                   : tile.matrix.output);
    const int32_t pairs = tile.matrix.pairs();
    const auto store_with = [&](auto write) {
      for_each([&](int32_t token, int32_t pair, float first, float second) {
        write(token < tile.tokens && pair < pairs, output + uint64_t{output_rows[token]} * width,
              pair, make_float2(first * scales[token], second * scales[token]));
      });
    };
    if (tile.matrix.up != nullptr && !is_partial) {
      store_with([](bool exists, float* row, int32_t pair, float2 sums) {
        const float product = quick_silu(sums.x) * sums.y;
        if (exists) row[pair] = product;
      });
    } else if (job.products.accumulate && !is_partial) {
      store_with([](bool exists, float* row, int32_t pair, float2 sums) {
        if (exists) add_without_waiting(row + 2 * pair, sums.x);
        if (exists) add_without_waiting(row + 2 * pair + 1, sums.y);
      });
    } else {
      store_with([](bool exists, float* row, int32_t pair, float2 sums) {
        if (exists) reinterpret_cast<float2*>(row)[pair] = sums;
      });
    }
  }
};

// quant::visit_format() within a kernel.
template <size_t kFirst = 0, class Function>
VARVE_DEVICE void with_format(TensorType type, Function f) {
  constexpr TensorType kType = kTensorTypes[kFirst].type;
  if constexpr (kFirst + 1 < kTensorTypes.size()) {
    if (type != kType) return with_format<kFirst + 1>(type, f);
  }
  f(quant::Format<kType>{});
}

// 32 weights in F16, in the order of HalfRows.
struct HalfGroup {
  uint4 units[4];
};

// Zeros unless `exists`, whatever was decoded.
template <class F>
VARVE_DEVICE HalfGroup widen_group(const quant::Group& decoded, bool exists) {
  HalfGroup group;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const __half2 scale = __float2half2_rn((exists ? decoded.scale : 0) *
                                           static_cast<float>(decoded.half_scales[i / 2]));
    const __half2 offset = __float2half2_rn((exists ? decoded.offset : 0) *
                                            static_cast<float>(decoded.half_offsets[i / 2]));
    // As the low bits of an F16 of 1024, a byte plus 128 needs no conversion.
    const auto widen = [&](uint32_t bytes) {
      const __half2 integers =
          __hsub2(as_halves((bytes & 0x00FF00FF) ^ 0x64806480), as_halves(0x64806480));
      return as_word(F::kHasOffset ? __hfma2(integers, scale, offset) : __hmul2(integers, scale));
    };
    const uint32_t first = decoded.words[2 * i];
    const uint32_t second = decoded.words[2 * i + 1];
    group.units[i] = make_uint4(widen(first), widen(first >> 8), widen(second), widen(second >> 8));
  }
  return group;
}

// Group `index` of some floats. The row ends `columns_left` after its start.
template <class F>
VARVE_DEVICE HalfGroup narrow_group(const void* floats, int32_t index, int32_t columns_left) {
  HalfGroup group;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    Octet<F::kType> values{};
    if (8 * i < columns_left) values = static_cast<const Octet<F::kType>*>(floats)[4 * index + i];
    group.units[i] = make_uint4(pack_f16(values[0], values[2]), pack_f16(values[1], values[3]),
                                pack_f16(values[4], values[6]), pack_f16(values[5], values[7]));
  }
  return group;
}

// Group `index` of a pair's row, straight from the matrix.
VARVE_DEVICE HalfGroup unpack_in_place(const Products& products, const PairedMatrix& matrix,
                                       int32_t pair, int32_t member, int32_t index) {
  const std::byte* row = row_of_pair(matrix, products.row_bytes, pair, member);
  const int32_t columns_left = products.columns - 32 * index;
  HalfGroup group;
  with_format(products.type, [&](auto format) {
    using F = decltype(format);
    if constexpr (F::kQuantized) {
      const bool exists = columns_left > 0;
      group = widen_group<F>(load_group<F>(row, exists ? index : 0), exists);
    } else {
      group = narrow_group<F>(row, index, columns_left);
    }
  });
  return group;
}

}  // namespace varve::gpu
