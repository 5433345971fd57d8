#include "engine/experts/cache_policy.h"

#include <gmock/gmock.h>

#include "engine/seam/random.h"

namespace varve::experts {
namespace {

using Move = CachePolicy::Move;
using testing::ElementsAre;
using testing::IsEmpty;

// Two layers of four experts, with these scores and the first `slots` slots filled.
CachePolicy filled(std::vector<uint64_t> layer_bytes, std::vector<float> scores, int32_t slots) {
  CachePolicy policy(std::move(layer_bytes), 4);
  policy.set_scores(std::move(scores));
  policy.open(0, slots);
  policy.plan(slots);
  policy.finish_moves();
  return policy;
}

std::vector<int32_t> cached(const CachePolicy& policy) {
  std::vector<int32_t> experts;
  for (int32_t expert = 0; expert < policy.experts(); ++expert) {
    if (policy.slot_of(expert) != CachePolicy::kNone) experts.push_back(expert);
  }
  return experts;
}

TEST(CachePolicy, WithNothingKnownEveryLayerGetsItsShare) {
  EXPECT_THAT(cached(filled({256, 256}, std::vector<float>(8), 4)), ElementsAre(0, 1, 4, 5));
}

TEST(CachePolicy, ExpertsCompeteOnlyForSlotsOfTheirSize) {
  const std::vector<float> scores = {9, 8, 7, 6, 1, 2, 4, 3};
  EXPECT_THAT(cached(filled({256, 256}, scores, 4)), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(cached(filled({256, 512}, scores, 4)), ElementsAre(0, 1, 6, 7));
}

TEST(CachePolicy, NeitherExpertOfASwapIsCachedWhileItIsUnderWay) {
  CachePolicy policy = filled({256, 256}, {9, 8, 0, 0, 0, 0, 0, 0}, 2);
  policy.set_scores({9, 8, 10, 0, 0, 0, 0, 0});
  EXPECT_THAT(policy.plan(9), IsEmpty()) << "a small lead is not worth a swap";
  policy.set_scores({9, 8, 30, 0, 0, 40, 0, 0});
  EXPECT_THAT(policy.plan(1), ElementsAre(Move{5, 1}));
  EXPECT_THAT(cached(policy), ElementsAre(0));
  EXPECT_THAT(policy.plan(9), IsEmpty());
  policy.finish_moves();
  EXPECT_THAT(cached(policy), ElementsAre(0, 5));
}

TEST(CachePolicy, TheBestExpertComesBackAfterItsSlotIsClosed) {
  CachePolicy policy = filled({256, 256}, {50, 8, 0, 0, 0, 0, 0, 0}, 2);
  policy.close(0, 1);
  EXPECT_THAT(policy.plan(9), ElementsAre(Move{0, 1}));
  policy.finish_moves();
  policy.open(0, 1);
  EXPECT_THAT(policy.plan(9), ElementsAre(Move{1, 0}));
}

TEST(CachePolicy, FollowsAChangeOfSubjectAndThenRests) {
  constexpr int32_t kExperts = 256;
  constexpr int32_t kPopular = 32;
  CachePolicy policy({256}, kExperts);
  policy.open(0, kPopular);
  Random random(1);
  for (const int32_t first_popular : {100, 200}) {
    size_t late_moves = 0;
    for (int32_t round = 0; round < 400; ++round) {
      std::vector<uint32_t> choices(kExperts);
      for (int32_t choice = 0; choice < 8 * 4; ++choice) {
        ++choices[random.chance(0.7) ? first_popular + random.below(kPopular)
                                     : random.below(kExperts)];
      }
      policy.observe(choices, 8);
      const size_t moves = policy.plan(4).size();
      if (round >= 200) late_moves += moves;
      policy.finish_moves();
    }
    EXPECT_EQ(cached(policy).front(), first_popular);
    EXPECT_EQ(cached(policy).back(), first_popular + kPopular - 1);
    EXPECT_EQ(late_moves, 0);
  }
}

}  // namespace
}  // namespace varve::experts
