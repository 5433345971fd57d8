#include <algorithm>

#include "kernels/gpu/products.cuh"
#include "kernels/gpu/tiles.cuh"

namespace varve::gpu {
namespace {

// Blocks that run at one time cover a band of this many tiles of tokens, which stays in L2.
constexpr uint32_t kBandTiles = 16;

// Not inlined: every format's kernel has 32 of these.
__device__ __noinline__ float gated(float gate, float up) { return math::silu(gate) * up; }

VARVE_DEVICE void store_tile(const Products& products, const PairedMatrix& matrix,
                             const HalfRows& input, int32_t first_token, int32_t first_pair,
                             TileSums& sums) {
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int32_t token = first_token + TileSums::token(i);
    if (token >= products.tokens) break;
    const float scale = input.scales[token];
    float* output = matrix.output + int64_t{token} * matrix.rows;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int32_t pair = first_pair + TileSums::pair(j);
      float2 sum = make_float2(sums.at(i, j, 0) * scale, sums.at(i, j, 1) * scale);
      if (pair >= matrix.pairs()) break;
      if (matrix.up != nullptr) {
        output[pair] = gated(sum.x, sum.y);
        continue;
      }
      float2& both = reinterpret_cast<float2*>(output)[pair];
      both = products.accumulate ? make_float2(both.x + sum.x, both.y + sum.y) : sum;
    }
  }
}

template <class F>
__global__ void __launch_bounds__(kTileThreads, kTileBlocks)
    tiled_matmul_kernel(Products products, HalfRows input) {
  follow_previous();
  const int32_t first_token = (blockIdx.z * gridDim.x + blockIdx.x) * kTile;
  if (first_token >= products.tokens) return;
  const PairedMatrix matrix = matrix_of_block(products, blockIdx.y);
  const int32_t first_pair = (blockIdx.y - matrix.first_block) * (kTile / 2);
  const std::byte* row =
      row_of_pair(matrix, products.row_bytes, first_pair + threadIdx.x / 4, threadIdx.x / 2 % 2);
  const auto input_row = [&](int32_t i) { return min(first_token + i, products.tokens - 1); };
  TileSums sums;
  multiply_tile<F>(row, products.row_bytes, products.columns, input, input_row, sums);
  store_tile(products, matrix, input, first_token, first_pair, sums);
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
