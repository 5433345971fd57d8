#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace varve::split {

// Some layers of one chunk, on one card.
struct Share {
  size_t card = 0;
  int32_t chunk = 0;
  int32_t first_layer = 0;
  int32_t layer_count = 0;
};

// What the cards do side by side, in the order of the cards.
using Round = std::vector<Share>;

// Pipeline parallelism for prefill. A run of chunks passes through the cards: while card 0 has
// chunk n, card 1 has chunk n - 1, and all end their chunks in the same round.
//
// The scheduler sees the whole run as one chunk, and asks for some of its layers at a time. This
// returns the same fraction of the run's rounds, which is never empty. `bounds` is the first layer
// of each card, and then the number of layers.
std::vector<Round> plan_rounds(std::span<const int32_t> bounds, int32_t chunks, int32_t first_layer,
                               int32_t layer_count);

}  // namespace varve::split
