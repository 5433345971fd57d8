#include "kernels/gpu/tiles.h"

namespace varve::gpu {

void enqueue_tiled_matmul(Launcher& launcher, Products products, HalfRows input) {
  const TileJob job{products, input, static_cast<int32_t>(divide_up(products.tokens, kTileTokens))};
  if (!enqueue_unpacked_tiles(launcher, job)) enqueue_tiles(launcher, job);
}

void enqueue_tiled_matmul(Launcher& launcher, std::span<const ops::Product> all, int32_t tokens,
                          Store store, HalfRows input) {
  for (const TensorTypeInfo& info : kTensorTypes) {
    Products batch;
    for (const auto& [weights, output] : all) {
      if (weights.type != info.type || output.empty()) continue;
      if (batch.count == 0) batch = Products::like(weights, tokens, store);
      batch.matrices[batch.count++] = {weights.data.data, nullptr, output.data, weights.rows};
    }
    if (batch.count > 0) enqueue_tiled_matmul(launcher, batch, input);
  }
}

}  // namespace varve::gpu
