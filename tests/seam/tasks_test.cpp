#include <atomic>
#include <exception>
#include <set>

#include "engine/seam/channel.h"
#include "tests/seam/suite.h"

namespace varve {
namespace {

using Tasks = std::vector<std::unique_ptr<Task>>;

TEST_P(EveryRuntime, SleepsUntilTheDeadline) {
  run([](Runtime& runtime) {
    const Wait wait = briefly(runtime);
    runtime.sleep(wait);
    EXPECT_GE(runtime.now(), wait.deadline);
    runtime.sleep({"the past", Instant()});
    EXPECT_GT(runtime.unix_time_ms(), int64_t{1'600'000'000'000});
  });
}

TEST_P(EveryRuntime, GivesRandomNumbersAndTheEnvironment) {
  run([](Runtime& runtime) {
    const std::set<uint64_t> drawn = {runtime.random_u64(), runtime.random_u64(),
                                      runtime.random_u64()};
    EXPECT_EQ(drawn.size(), 3U);
    EXPECT_TRUE(runtime.environment("PATH"));
    EXPECT_FALSE(runtime.environment("VARVE_NO_SUCH_VARIABLE"));
  });
}

TEST_P(EveryRuntime, JoinTimesOutAndCanBeTriedAgain) {
  run([](Runtime& runtime) {
    Channel<int> go(runtime, 1);
    const auto task = must(runtime.spawn("held", [&] { must(go.pop(Wait::idle("go"))); }));
    const Wait glance = briefly(runtime);
    EXPECT_TRUE(fails_with(task->join(glance), ErrorCode::timed_out, "a glance"));
    EXPECT_GE(runtime.now(), glance.deadline);
    EXPECT_FALSE(task->finished());
    must(go.push(1, patiently(runtime)));
    must(task->join(patiently(runtime)));
    EXPECT_TRUE(task->finished());
    must(task->join({"a finished task", Instant()}));
  });
}

TEST_P(EveryRuntime, ATasksDestructorJoins) {
  run([](Runtime& runtime) {
    bool done = false;
    must(runtime.spawn("sleeper", [&] {
      runtime.sleep(briefly(runtime));
      done = true;
    }));
    EXPECT_TRUE(done);
  });
}

TEST_P(EveryRuntime, AMonitorWakesAllAndTimesOut) {
  run([](Runtime& runtime) {
    const auto monitor = runtime.make_monitor();
    constexpr int kTasks = 8;
    constexpr int kRounds = 25;
    int turn = 0;
    Tasks tasks;
    for (int index = 0; index < kTasks; ++index) {
      tasks.push_back(must(runtime.spawn("player", [&, index] {
        for (int round = 0; round < kRounds; ++round) {
          MonitorLock lock(*monitor);
          ASSERT_TRUE(lock.wait_until(patiently(runtime), [&] { return turn % kTasks == index; }));
          ++turn;
          monitor->notify_all();
        }
      })));
    }
    tasks.clear();
    EXPECT_EQ(turn, kTasks * kRounds);

    const Wait glance = briefly(runtime);
    MonitorLock lock(*monitor);
    EXPECT_FALSE(lock.wait_until(glance, [] { return false; }));
    EXPECT_GE(runtime.now(), glance.deadline);
  });
}

TEST_P(EveryRuntime, AChannelIsBoundedAndDrainsAfterClose) {
  run([](Runtime& runtime) {
    Channel<int> channel(runtime, 2);
    must(channel.push(1, patiently(runtime)));
    must(channel.push(2, patiently(runtime)));
    EXPECT_TRUE(fails_with(channel.push(3, briefly(runtime)), ErrorCode::timed_out));
    channel.close();
    EXPECT_EQ(must(channel.pop(patiently(runtime))), 1);
    EXPECT_EQ(must(channel.pop(patiently(runtime))), 2);
    EXPECT_TRUE(fails_with(channel.pop(patiently(runtime)), ErrorCode::closed));
  });
}

TEST_P(EveryRuntime, CoroutinesSwitchOnlyWhereTheyWait) {
  run([this](Runtime& runtime) {
    std::atomic<bool> started = false;
    const auto task = must(runtime.spawn("other", [&] { started = true; }));
    for (int round = 0; round < 20; ++round) {
      runtime.make_monitor()->notify_all();
      must(runtime.allocate(1));
      must(runtime.listen(kLoopback, 0));
      must(write_file_atomically(runtime.files(), folder + "/file", "text"));
    }
    EXPECT_FALSE(takes_turns() && started);
    must(task->join(patiently(runtime)));
    EXPECT_TRUE(started);
  });
}

TEST_P(EveryRuntime, OffloadGivesResultsAndExceptions) {
  run([](Runtime& runtime) {
    int result = 0;
    runtime.offload("a sum", [&] { result = 42; });
    EXPECT_EQ(result, 42);
    EXPECT_THROW(runtime.offload("a failure", [] { throw std::out_of_range("no"); }),
                 std::out_of_range);
  });
}

void wait_while_handling(Runtime& runtime, int own, Duration pause) {
  EXPECT_FALSE(std::current_exception());
  try {
    try {
      throw std::runtime_error(std::to_string(own));
    } catch (const std::runtime_error&) {
      runtime.sleep(runtime.within(pause, "a pause"));
      throw;
    }
  } catch (const std::runtime_error& error) {
    EXPECT_EQ(error.what(), std::to_string(own));
  }
}

TEST_P(EveryRuntime, EachTaskKeepsItsOwnExceptionAcrossAWait) {
  run([](Runtime& runtime) {
    Tasks tasks;
    for (int index = 1; index <= 4; ++index) {
      tasks.push_back(must(runtime.spawn(
          "handler", [&, index] { wait_while_handling(runtime, index, index * 3ms); })));
    }
  });
}

TEST_P(EveryRuntime, ATaskThatUnwindsCanJoinAnother) {
  run([](Runtime& runtime) {
    int in_flight = -1;
    const auto unwind = [&] {
      const auto task = must(runtime.spawn("bystander", [&] {
        runtime.sleep(briefly(runtime));
        in_flight = std::uncaught_exceptions();
      }));
      throw std::runtime_error("unwinding");
    };
    EXPECT_THROW(unwind(), std::runtime_error);
    EXPECT_EQ(in_flight, 0);
  });
}

TEST_P(EveryRuntime, ATaskHasRoomForLargeFrames) {
  run([](Runtime& runtime) {
    int sum = 0;
    must(runtime.spawn("deep", [&] {
      std::array<volatile char, 200'000> frame;
      for (size_t index = 0; index < frame.size(); index += 1000) frame[index] = 1;
      runtime.sleep(runtime.within(1ms, "a switch"));
      for (size_t index = 0; index < frame.size(); index += 1000) sum += frame[index];
    }));
    EXPECT_EQ(sum, 200);
  });
}

}  // namespace
}  // namespace varve
