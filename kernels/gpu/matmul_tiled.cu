#include <algorithm>

#include "kernels/gpu/tiles.cuh"

namespace varve::gpu {
namespace {

// Blocks that run at one time cover a band of this many tiles of tokens, which stays in L2.
constexpr uint32_t kBandTiles = 16;

template <class F>
__global__ void VARVE_BOUNDS(kTileThreads, kTileBlocks)
    tiled_matmul_kernel(Products products, HalfRows input) {
  follow_previous();
  const int32_t first_token = (blockIdx.z * gridDim.x + blockIdx.x) * kTile;
  if (first_token >= products.tokens) return;
  const PairedMatrix matrix = matrix_of_block(products, blockIdx.y);
  const TileWork work{
      .matrix = matrix,
      .first_pair = (static_cast<int32_t>(blockIdx.y) - matrix.first_block) * (kTile / 2),
      .row_bytes = products.row_bytes,
      .columns = products.columns,
      .tokens = min(products.tokens - first_token, kTile),
      .accumulate = products.accumulate};
  const auto row_of = [&](int32_t token) { return first_token + token; };
  TileSums sums;
  multiply_tile<F>(work, input, row_of, sums);
  store_tile(work, input, row_of, row_of, sums);
}

}  // namespace

void enqueue_tiled_matmul(Launcher& launcher, Products products, HalfRows input) {
  const uint32_t tiles = divide_up(products.tokens, kTile);
  const dim3 blocks(std::min(tiles, kBandTiles), products.assign_blocks(kTile / 2),
                    divide_up(tiles, kBandTiles));
  quant::visit_format(products.type, [&]<class F>(F) {
    if constexpr (F::kType != TensorType::f32) {
      const Grid grid{blocks, kTileThreads, TileMemory<F>::bytes(launcher.card())};
      launcher.run(tiled_matmul_kernel<F>, grid, products, input);
    }
  });
}

}  // namespace varve::gpu
