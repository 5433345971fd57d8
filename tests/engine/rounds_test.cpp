#include "engine/execute/rounds.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "tests/support/property.h"

namespace varve::split {
namespace {

TEST(Rounds, EveryChunkPassesEveryLayerOnceAndInOrderHoweverTheRunIsSliced) {
  check_property(500, [] {
    std::vector<int32_t> bounds = {0};
    for (int32_t cards = draw(2, 4); cards > 0; --cards)
      bounds.push_back(bounds.back() + draw(1, 9));
    const int32_t layers = bounds.back();
    std::vector<int32_t> next_layer(draw(1, 9));         // by chunk
    std::vector<int32_t> next_chunk(bounds.size() - 1);  // by card

    for (int32_t first = 0, count = 0; first < layers; first += count) {
      count = draw(1, std::min(layers - first, draw(1, 12)));
      const auto rounds =
          plan_rounds(bounds, static_cast<int32_t>(next_layer.size()), first, count);
      require(!rounds.empty(), "a slice does nothing");
      for (const Round& round : rounds) {
        const std::vector<int32_t> before = next_layer;
        for (const Share& share : round) {
          require(share.chunk == next_chunk[share.card], "a card takes chunks out of order");
          require(share.first_layer == before[share.chunk], "a chunk skips or repeats a layer");
          require(share.first_layer >= bounds[share.card], "a layer of the card before");
          next_layer[share.chunk] += share.layer_count;
          require(next_layer[share.chunk] <= bounds[share.card + 1], "a layer of the next card");
          if (next_layer[share.chunk] == bounds[share.card + 1]) ++next_chunk[share.card];
        }
        // A chunk is handed over at once, so the next card must be done with the one before.
        for (size_t card = 1; card < next_chunk.size(); ++card) {
          require(next_chunk[card - 1] <= next_chunk[card] + 1, "a card runs ahead");
        }
      }
    }
    require(next_layer == std::vector(next_layer.size(), layers), "a chunk is left unfinished");
  });
}

}  // namespace
}  // namespace varve::split
