#include "kernels/cpu/warming.h"

#include <gmock/gmock.h>

#include "tests/kernels/property.h"

namespace varve::cpu {
namespace {

TEST(LikelyExperts, TakeTheRowsInTurnAndLeaveOutCachedAndRepeatedOnes) {
  std::vector<float> logits = {1, 5, 4, 3, 0, 2,   // 1, 2, 3
                               0, 8, 1, 2, 9, 7};  // 4, 1, 5
  const std::byte slot{};
  std::vector<ops::CachedExpert> cached(6);
  cached[2].data = &slot;
  const LikelyExperts likely(region_of(logits), region_of(cached), 3);
  EXPECT_THAT(std::vector(likely.experts().begin(), likely.experts().end()),
              testing::ElementsAre(1, 4, 3, 5));
}

}  // namespace
}  // namespace varve::cpu
