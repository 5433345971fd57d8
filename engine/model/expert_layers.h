#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/ops/experts.h"

namespace varve {

// One layer's routed experts.
struct ExpertLayer {
  ops::MatrixStack gate, up, down;
  ops::Matrix router;  // on the device

  // Of one expert, in the VRAM cache.
  uint64_t cached_bytes() const {
    return ops::cached_matrix_bytes(gate.matrix_bytes) + ops::cached_matrix_bytes(up.matrix_bytes) +
           ops::cached_matrix_bytes(down.matrix_bytes);
  }
};

// A model's routed experts, as its mapped files hold them.
struct ExpertLayers {
  int32_t per_layer = 0;
  int32_t used = 0;                 // by a token, in each layer
  std::vector<ExpertLayer> layers;  // one for every layer on the device, or none
  int32_t first_layer = 0;          // the model's number for the first of them
  int32_t drafting = 0;             // how many of them, at the end, only drafts use

  // Those that every token passes through.
  std::span<const ExpertLayer> of_tokens() const {
    return std::span(layers).first(layers.size() - drafting);
  }
  int32_t count() const { return per_layer * static_cast<int32_t>(layers.size()); }
  uint64_t bytes() const {
    uint64_t sum = 0;
    for (const ExpertLayer& layer : layers) sum += layer.cached_bytes() * per_layer;
    return sum;
  }
};

}  // namespace varve
