// Only the device knows how many tokens chose each expert. So a first kernel cuts the groups into
// tiles of tokens, and the others have as many blocks as fill the card, which take tiles in turn.
#include "kernels/gpu/activations.cuh"
#include "kernels/gpu/experts.h"
#include "kernels/gpu/tiles.cuh"

namespace varve::gpu {
namespace {

struct TileList {
  int32_t* count;
  ops::ExpertGroup* tiles;  // groups of at most kTile members
};

__global__ void __launch_bounds__(ops::kMaxExperts) list_kernel(ExpertStage stage, TileList list) {
  follow_previous();
  ops::ExpertGroup group;
  if (threadIdx.x < stage.op.groups.count) group = stage.op.groups.data[threadIdx.x];
  const int32_t tiles = stage.takes(group) ? divide_up(group.count, kTile) : 0;
  const Prefix<int32_t> place = scan_block(tiles);
  for (int32_t i = 0; i < tiles; ++i) {
    list.tiles[place.before + i] = {group.expert, group.first + i * kTile,
                                    min(group.count - i * kTile, kTile)};
  }
  if (threadIdx.x == 0) *list.count = place.total;
}

template <class F>
__global__ void VARVE_BOUNDS(kTileThreads, kTileBlocks)
    tiled_experts_kernel(ExpertStage stage, TileList list, HalfRows input) {
  follow_previous();
  const int32_t across = divide_up(stage.pairs(), kTile / 2);
  for (int32_t item = blockIdx.x; item < *list.count * across; item += gridDim.x) {
    const ops::ExpertGroup tile = list.tiles[item / across];
    const int32_t* choices = stage.op.members.data + tile.first;
    TileSums sums;
    const TileWork work{.matrix = stage.matrix_of(tile.expert),
                        .first_pair = item % across * (kTile / 2),
                        .row_bytes = stage.row_bytes,
                        .columns = stage.shape.columns,
                        .tokens = tile.count};
    const auto input_row = [&](int32_t i) { return stage.input_row(choices[i]); };
    multiply_tile<F>(work, input, input_row, sums);
    store_tile(work, input, input_row, [&](int32_t i) { return choices[i]; }, sums);
    __syncthreads();
  }
}

// A warp per row of the first stage's output.
__global__ void halve_hidden_kernel(ExpertStage first, TileList list, HalfRows output) {
  follow_previous();
  for (int32_t item = (blockIdx.x * blockDim.x + threadIdx.x) / kWarp; item < *list.count * kTile;
       item += gridDim.x * blockDim.x / kWarp) {
    const ops::ExpertGroup tile = list.tiles[item / kTile];
    if (item % kTile >= tile.count) continue;
    halve_row(first.output, first.shape.rows, first.op.members.data[tile.first + item % kTile],
              output, threadIdx.x % kWarp, kWarp,
              [](uint32_t bits) { return reduce_warp(bits, Max{}); });
  }
}

void enqueue_stage(Launcher& launcher, const ExpertStage& stage, TileList list, HalfRows input) {
  quant::visit_format(stage.shape.type, [&]<class F>(F) {
    if constexpr (F::kType != TensorType::f32) {
      // Several waves, so that the card evens out tiles of unequal cost.
      const Grid grid{dim3(launcher.card().multiprocessors * kTileBlocks * 8), kTileThreads,
                      TileMemory<F>::bytes(launcher.card())};
      launcher.run(tiled_experts_kernel<F>, grid, stage, list, input);
    }
  });
}

}  // namespace

void enqueue_tiled_stages(Launcher& launcher, const ExpertStage& first, const ExpertStage& second,
                          HalfRows input, Out<std::byte> rest) {
  const int32_t choices = first.op.rows * first.op.used;
  const uint64_t most_tiles = choices / kTile + first.op.groups.count;
  TileList list{};
  list.count = carve(rest, sizeof(int32_t)).as<int32_t>().data;
  list.tiles = carve(rest, most_tiles * sizeof(ops::ExpertGroup)).as<ops::ExpertGroup>().data;
  const auto hidden = HalfRows::in(rest, choices, second.shape.columns);

  launcher.run(list_kernel, {1, ops::kMaxExperts}, first, list);
  enqueue_stage(launcher, first, list, input);
  launcher.run(halve_hidden_kernel, {dim3(launcher.card().multiprocessors * 8), kTileThreads},
               first, list, hidden);
  enqueue_stage(launcher, second, list, hidden);
}

}  // namespace varve::gpu
