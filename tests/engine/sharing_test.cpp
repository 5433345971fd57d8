#include "engine/experts/sharing.h"

#include <gmock/gmock.h>

namespace varve::experts {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<Miss> six_misses() { return {{0, 40}, {1, 0.01}, {2, 9}, {3, 2}, {4, 20}, {5, 0.5}}; }

TEST(Sharing, TheCpuTakesTheLeastLikelyUntilItIsAsBusyAsTheLink) {
  EXPECT_THAT(leave_to_cpu(six_misses(), {.streaming = 1, .cpu_reading = 1, .cpu_token = 0.1}),
              ElementsAre(1, 5, 3));
}

TEST(Sharing, WhereRamIsTheLimitTheCpuTakesOnlyWhatItMayNotHaveToRead) {
  EXPECT_THAT(leave_to_cpu(six_misses(), {.streaming = 1, .cpu_reading = 1.2, .contention = 1}),
              ElementsAre(1, 5));
}

TEST(Sharing, ASlowCpuTakesOnlyWhatWillHardlyBeChosen) {
  EXPECT_THAT(leave_to_cpu(six_misses(), {.streaming = 1, .cpu_reading = 1, .cpu_token = 10}),
              ElementsAre(1));
  EXPECT_THAT(leave_to_cpu(six_misses(), {.streaming = 1, .cpu_reading = 1000}), IsEmpty());
}

}  // namespace
}  // namespace varve::experts
