#include "engine/execute/rounds.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "engine/seam/random.h"

namespace varve::split {
namespace {

TEST(Rounds, EveryChunkPassesEveryLayerOnceAndInOrderHoweverTheRunIsSliced) {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto up_to = [&](int32_t most) { return static_cast<int32_t>(random.between(1, most)); };
    std::vector<int32_t> bounds = {0};
    for (int32_t cards = 1 + up_to(3); cards > 0; --cards)
      bounds.push_back(bounds.back() + up_to(9));
    const int32_t layers = bounds.back();
    std::vector<int32_t> next_layer(up_to(9));           // by chunk
    std::vector<int32_t> next_chunk(bounds.size() - 1);  // by card

    for (int32_t first = 0, count = 0; first < layers; first += count) {
      count = up_to(std::min(layers - first, up_to(12)));
      const auto rounds =
          plan_rounds(bounds, static_cast<int32_t>(next_layer.size()), first, count);
      ASSERT_FALSE(rounds.empty());
      for (const Round& round : rounds) {
        const std::vector<int32_t> before = next_layer;
        for (const Share& share : round) {
          ASSERT_EQ(share.chunk, next_chunk[share.card]);
          ASSERT_EQ(share.first_layer, before[share.chunk]);
          ASSERT_GE(share.first_layer, bounds[share.card]);
          next_layer[share.chunk] += share.layer_count;
          ASSERT_LE(next_layer[share.chunk], bounds[share.card + 1]);
          if (next_layer[share.chunk] == bounds[share.card + 1]) ++next_chunk[share.card];
        }
        // A chunk is handed over at once, so the next card must be done with the one before.
        for (size_t card = 1; card < next_chunk.size(); ++card) {
          ASSERT_LE(next_chunk[card - 1], next_chunk[card] + 1);
        }
      }
    }
    EXPECT_EQ(next_layer, std::vector<int32_t>(next_layer.size(), layers));
  }
}

}  // namespace
}  // namespace varve::split
