#include "engine/experts/cache_policy.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>
#include <rapidcheck/state.h>

#include "engine/seam/random.h"
#include "tests/support/property.h"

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

// A policy for three layers of three experts, of two sizes, beside what its slots really hold.
struct Cache {
  static constexpr int32_t kExperts = 9;

  CachePolicy policy{{256, 512, 256}, 3};
  std::vector<int32_t> contents = std::vector(kExperts, CachePolicy::kNone);
  std::vector<Move> copying;

  // A kernel that follows the table finds the right weights.
  void check() const {
    for (const int32_t expert : cached(policy)) {
      require(contents[policy.slot_of(expert)] == expert, "an expert's slot does not hold it");
    }
  }
};

// What the policy's caller knows.
struct Calls {
  std::array<bool, Cache::kExperts> is_open{};
  bool has_planned = false;
};

using Command = rc::state::Command<Calls, Cache>;

struct Observe : Command {
  int32_t expert = draw(0, Cache::kExperts - 1);
  int32_t tokens = draw(1, 200);

  void run(const Calls& /*calls*/, Cache& cache) const override {
    std::vector<uint32_t> choices(Cache::kExperts);
    choices[expert] = tokens;
    cache.policy.observe(choices, tokens);
  }
  void show(std::ostream& out) const override { out << tokens << " tokens choose " << expert; }
};

struct OpenOrClose : Command {
  int32_t slot = draw(0, Cache::kExperts - 1);

  void checkPreconditions(const Calls& calls) const override {
    RC_PRE(!calls.is_open[slot] || !calls.has_planned);
  }
  void apply(Calls& calls) const override { calls.is_open[slot] = !calls.is_open[slot]; }
  void run(const Calls& calls, Cache& cache) const override {
    calls.is_open[slot] ? cache.policy.close(slot, 1) : cache.policy.open(slot, 1);
    cache.contents[slot] = CachePolicy::kNone;
    cache.check();
  }
  void show(std::ostream& out) const override { out << "open or close slot " << slot; }
};

struct Plan : Command {
  int32_t most = draw(1, 4);

  void apply(Calls& calls) const override { calls.has_planned = true; }
  void run(const Calls& calls, Cache& cache) const override {
    const std::vector<Move> moves = cache.policy.plan(most);
    require(std::ssize(moves) <= (cache.copying.empty() ? most : 0), "too many moves");
    const std::vector<float>& scores = cache.policy.scores();
    for (const Move& move : moves) {
      require(calls.is_open[move.slot], "a move into a closed slot");
      require((move.slot % 3 == 1) == (move.expert / 3 == 1), "a move into a slot of another size");
      require(std::ranges::count(cache.contents, move.expert) == 0, "an expert is cached twice");
      const int32_t old = std::exchange(cache.contents[move.slot], CachePolicy::kNone);
      require(old == CachePolicy::kNone || scores[old] < scores[move.expert],
              "a swap for the worse");
      cache.copying.push_back(move);
    }
    cache.check();
  }
  void show(std::ostream& out) const override { out << "plan up to " << most << " moves"; }
};

struct FinishMoves : Command {
  void apply(Calls& calls) const override { calls.has_planned = false; }
  void run(const Calls& /*calls*/, Cache& cache) const override {
    for (const Move& move : std::exchange(cache.copying, {}))
      cache.contents[move.slot] = move.expert;
    cache.policy.finish_moves();
    cache.check();
  }
  void show(std::ostream& out) const override { out << "finish the moves"; }
};

TEST(CachePolicy, TheTableNeverNamesASlotThatLacksItsExpert) {
  check_property(60, [] {
    Cache cache;
    rc::state::check(Calls(), cache,
                     rc::state::gen::execOneOfWithArgs<Observe, OpenOrClose, Plan, FinishMoves>());
  });
}

}  // namespace
}  // namespace varve::experts
