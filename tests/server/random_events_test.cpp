#include <map>
#include <set>

#include "engine/seam/random.h"
#include "tests/server/supervisor_rig.h"
#include "tests/support/results.h"

namespace varve::supervisor {
namespace {

// Any event that could happen next, from an engine that need not behave.
class World {
 public:
  explicit World(uint64_t seed)
      : random_(seed),
        rig_({.max_requests = 5,
              .watchdog_s = 2,
              .engine_wait_s = 9,
              .drain_s = 5,
              .idle_unload_s = 7}) {}

  void run() {
    for (int step = 0; step < 200; ++step) {
      engine_exists_&& random_.chance(0.6) ? act_as_engine() : act_as_server();
      check();
    }
    // With an engine that does nothing more, and never exits.
    rig_.feed(event::Drain{});
    rig_.pass(60s);
    check();
    EXPECT_EQ(rig_.state.phase, Phase::finished);
    EXPECT_THAT(open_, testing::IsEmpty());
  }

 private:
  void act_as_server() {
    const uint64_t choice = random_.below(100);
    if (choice < 40) {
      open_.insert(++last_id_);
      rig_.arrive(last_id_, 1 + random_.below(4));
    } else if (choice < 50) {
      rig_.feed(event::Left{recent_id()});
    } else if (choice < 55) {
      rig_.feed(event::Unload{});
    } else if (choice < 60) {
      rig_.feed(event::Load{random_.chance(0.1)});
    } else if (choice < 61) {
      rig_.feed(event::Drain{});
    } else {
      rig_.pass(random_.below(3000) * 1ms, random_.chance(0.7) ? 100ms : Duration::max());
    }
  }

  void act_as_engine() {
    const uint64_t choice = random_.below(100);
    const RequestId id = recent_id();
    if (choice < 20) {
      rig_.feed(wire::Ready{});
    } else if (choice < 45) {
      rig_.feed(wire::Started{id, 0});
    } else if (choice < 80) {
      rig_.feed(event::Token{id, Rig::kPrompt + delivered_[id] + (random_.chance(0.05) ? 1 : 0),
                             random_.chance(0.2) ? wire::Finish::stop_token : wire::Finish::none});
    } else if (choice < 83) {
      rig_.feed(wire::Failed{id, {}});
    } else if (choice < 86) {
      rig_.feed(wire::Fatal{{}, random_.chance(0.3)});
    } else if (choice < 89) {
      rig_.feed(event::LinkLost{{ErrorCode::closed}});
    } else {
      engine_exists_ = false;
      submitted_.clear();
      rig_.crash();
    }
  }

  RequestId recent_id() { return last_id_ - random_.below(6); }

  void check() {
    for (const Decision& decided : std::exchange(rig_.decisions, {})) {
      std::visit([&](const auto& each) { check(each); }, decided);
    }
  }
  void check(const decision::Launch& /*launch*/) {
    EXPECT_FALSE(std::exchange(engine_exists_, true)) << "two engines";
  }
  void check(const decision::Submit& submit) {
    EXPECT_TRUE(engine_exists_ && open_.contains(submit.id) && submitted_.insert(submit.id).second);
  }
  void check(const decision::Deliver& deliver) {
    EXPECT_TRUE(open_.contains(deliver.id));
    EXPECT_LE(++delivered_[deliver.id], Rig::kMaxTokens);
  }
  void check(const decision::End& end) { EXPECT_EQ(open_.erase(end.id), 1) << "a second ending"; }
  void check(const decision::Log& /*log*/) {}
  void check(const decision::Incident& /*incident*/) {}
  void check(const decision::Finish& /*finish*/) {}
  template <class ToEngine>
  void check(const ToEngine& /*decision*/) {
    EXPECT_TRUE(engine_exists_);
  }

  Random random_;
  Rig rig_;
  bool engine_exists_ = false;
  RequestId last_id_ = 0;
  std::set<RequestId> open_;
  std::set<RequestId> submitted_;
  std::map<RequestId, int32_t> delivered_;
};

TEST(Supervisor, EveryRequestEndsExactlyOnceWhateverHappens) {
  for (uint64_t seed = 1; seed <= 500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    World(seed).run();
  }
}

}  // namespace
}  // namespace varve::supervisor
