// What the tile kernels (tiles.h) do alike: find a block's tile, its columns and its tokens, and
// store its results. A block owns a tile, which is up to 128 tokens times some pairs of rows.
#pragma once

#include "kernels/gpu/products.cuh"
#include "kernels/gpu/quick_math.cuh"
#include "kernels/gpu/tiles.h"
#include "kernels/gpu/unpack.cuh"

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

  // Does the part of Store::gate that comes before store(), by changing the sums. So all the gates
  // are read before anything is stored, and no load waits for a store.
  template <class ForEach>
  VARVE_DEVICE void apply_gates(const TileJob& job, const Tile& tile, ForEach for_each) const {
    if (job.products.store != Store::gate || job.slices > 1) return;
    const int32_t pairs = tile.matrix.pairs();
    const auto* output = reinterpret_cast<const float2*>(in_global_memory(tile.matrix.output));
    for_each([&](int32_t token, int32_t pair, float& first, float& second) {
      const float2 gates = output[uint64_t{output_rows[token]} * pairs + min(pair, pairs - 1)];
      first *= quick_silu(gates.x);
      second *= quick_silu(gates.y);
    });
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
    } else if (job.products.store == Store::accumulate && !is_partial) {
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

}  // namespace varve::gpu
