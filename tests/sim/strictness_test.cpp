#include <set>

#include "sim/device/ordering.h"
#include "tests/sim/on_rig.h"
#include "tests/support/property.h"

namespace varve::sim {
namespace {

using ops::AwaitFlag;
using ops::Copy;
using ops::RaiseFlag;
using ops::Zero;

Out<std::byte> vram(Rig& rig) { return rig.allocate(MemoryKind::device, 1024); }
Out<std::byte> pinned(Rig& rig) { return rig.allocate(MemoryKind::pinned, 1024); }
// Long enough for all queued work to end, but no proof that it has.
void dawdle(Rig& rig) { rig.runtime().sleep(rig.runtime().within(100ms, "luck")); }

void refused(Lane& lane, const decltype(Operation::work)& work) {
  EXPECT_FALSE(lane.stream().submit({work, {"test"}}).ok());
}

ops::Kernel norm_of(Out<std::byte> region) {
  const Out<float> values = region.as<float>();
  return ops::RmsNorm{values, values, values, static_cast<int32_t>(values.count), 1e-6F};
}

struct Misuse {
  const char* report;
  void (*commit)(Rig&);
};

const Misuse kMisuses[] = {
    {"read on the host reads, and zero on gpu0/check writes",
     [](Rig& rig) {
       const auto host = pinned(rig);
       rig.lane().submit({Zero{host}});
       dawdle(rig);
       rig.read(host);
     }},
    {"copy on gpu0/check (check) reads, and write on the host writes",
     [](Rig& rig) {
       const auto host = pinned(rig);
       const Flag gate = rig.flag();
       Lane& lane = rig.lane();
       lane.submit({AwaitFlag{gate, 1, 1s}, Copy{host, vram(rig)}});
       rig.device().set_flag(gate, 1);
       rig.device().write(host, conformance::pattern(8, 1));
       dawdle(rig);
     }},
    {"in bytes 511 to 513: zero on gpu0/check (check) writes, and copy on gpu0/check reads",
     [](Rig& rig) {
       const auto memory = vram(rig);
       rig.lane().submit({Copy{memory.first(512), vram(rig).first(512)}});
       dawdle(rig);
       rig.lane().submit({Zero{memory.slice(511, 2)}});
     }},
    // The CPU waits for an earlier value than it should, and is late enough to get away with it.
    {"copy on cpu/check (check) reads, and zero on gpu0/check writes",
     [](Rig& rig) {
       const auto host = pinned(rig);
       const Flag flag = rig.flag();
       rig.lane().submit({RaiseFlag{flag, 1}, Zero{host}, RaiseFlag{flag, 2}});
       dawdle(rig);
       rig.lane(rig.cpu()).submit({AwaitFlag{flag, 1, 1s}, Copy{host, pinned(rig)}});
     }},
    {"free on the host writes, and zero on gpu0/check writes",
     [](Rig& rig) {
       const auto buffer = must(rig.device().allocate(MemoryKind::device, 8, "kv"));
       rig.lane().submit({Zero{buffer->region()}});
       dawdle(rig);
     }},
    {"'kv' was freed while work used it",
     [](Rig& rig) {
       const auto buffer = must(rig.device().allocate(MemoryKind::device, 8, "kv"));
       rig.lane().submit({AwaitFlag{rig.flag(), 1, 1s}, Zero{buffer->region()}});
     }},
    {"'kv' is used after it was freed",
     [](Rig& rig) {
       const auto stale = must(rig.device().allocate(MemoryKind::device, 1024, "kv"))->region();
       vram(rig);
       refused(rig.lane(), Zero{stale});
     }},
    {"'kv' was freed while work used it",
     [](Rig& rig) {
       auto buffer = must(rig.device().allocate(MemoryKind::device, 8, "kv"));
       Graph& graph = rig.graph({{Zero{buffer->region()}, {"test"}}});
       buffer.reset();
       must(rig.lane().stream().launch(graph, {"test"}));
     }},
    {"a graph is destroyed while a launch of it is queued",
     [](Rig& rig) {
       const Operation held = {AwaitFlag{rig.flag(), 1, 1s}, {"test"}};
       must(rig.lane().stream().launch(*must(rig.device().create_graph({&held, 1})), {"test"}));
     }},
    {"a stream is destroyed with work left: gpu0/brief: await_flag (test, layer 4)",
     [](Rig& rig) {
       must(must(rig.device().create_stream("brief"))
                ->submit({AwaitFlag{rig.flag(), 1, 1s}, {"test", 4}}));
     }},
    {"25 bytes from byte 1000 go past the end",
     [](Rig& rig) { refused(rig.lane(), Zero{vram(rig).slice(1000, 25)}); }},
    {"lies in no buffer", [](Rig& rig) { refused(rig.lane(), Zero{{rig.pageable(8).data(), 8}}); }},
    {"1024 bytes go into 8",
     [](Rig& rig) { refused(rig.lane(), Copy{vram(rig), vram(rig).first(8)}); }},
    {"its regions overlap",
     [](Rig& rig) {
       const auto memory = vram(rig);
       refused(rig.lane(), Copy{memory.first(8), memory.slice(7, 8)});
     }},
    {"zero on cpu (test): it cannot address",
     [](Rig& rig) { refused(rig.lane(rig.cpu()), Zero{vram(rig)}); }},
    {"rms_norm on gpu0 (test): it cannot address",
     [](Rig& rig) {
       refused(rig.lane(), norm_of(rig.keep(rig.device().wrap(rig.pageable(1024)))));
     }},
    {"is not aligned", [](Rig& rig) { refused(rig.lane(), norm_of(vram(rig).slice(2, 128))); }},
    {"is not pinned memory", [](Rig& rig) { rig.read(vram(rig)); }},
    {"which is not pinned for it",
     [](Rig& rig) { refused(rig.lane(), RaiseFlag{{vram(rig).as<uint32_t>().data}, 1}); }},
    {"'/weights' is read-only",
     [](Rig& rig) {
       must(write_file_atomically(rig.runtime().files(), "/weights", "12345678"));
       const auto file = must(rig.runtime().files().open("/weights", OpenMode::read));
       refused(rig.lane(rig.cpu()), Zero{rig.keep(rig.cpu().map(*file))});
     }},
    {"another device's event",
     [](Rig& rig) { EXPECT_FALSE(rig.lane(rig.cpu()).stream().wait_for(rig.lane().mark()).ok()); }},
};

TEST(SimulatedDevice, ReportsEachMisuse) {
  for (const Misuse& misuse : kMisuses) {
    for (const DeviceMode mode : {DeviceMode::exact, DeviceMode::shape}) {
      SimulatedHardware simulated({must(find_profile("small")), mode});
      on_rig(simulated, misuse.commit);
      EXPECT_THAT(simulated.violations(), testing::HasSubstr(misuse.report));
    }
  }
}

TEST(SimulatedDevice, AllowsSharedReadsAndNeighbouringWrites) {
  SimulatedHardware simulated({must(find_profile("small"))});
  on_rig(simulated, [](Rig& rig) {
    const auto source = rig.pinned(conformance::pattern(512, 1));
    const auto memory = vram(rig);
    rig.lane().submit({Copy{source, memory.first(512)}});
    rig.lane().submit({Copy{source, memory.slice(512, 512)}});
    rig.read(source);
  });
  EXPECT_EQ(simulated.violations(), "");
}

// Against a plain list of all accesses so far, up to the first conflict.
TEST(AccessHistory, FindsExactlyTheConflictsThatThereAre) {
  struct Past {
    uint64_t begin, end;
    Touch touch;
  };
  check_property(300, [] {
    AccessHistory history;
    std::vector<Past> past;
    std::vector<VectorClock> clocks(4);
    // Digit i of `joins`, in base 5, says whether the actor has heard from actor i.
    for (const auto [actor, joins, begin, length, is_long, writes, forgets] :
         draw_rows(200, {4, 625, 100, 80, 5, 5, 10})) {
      VectorClock& clock = clocks[actor];
      for (int32_t digits = joins; const VectorClock& other : clocks) {
        if (std::exchange(digits, digits / 5) % 5 >= 2) clock.join(other);
      }
      clock.advance(actor);
      const Past own{static_cast<uint64_t>(begin),
                     static_cast<uint64_t>(begin + 1 + (is_long == 4 ? length : length % 4)),
                     {clock.of(actor), static_cast<Actor>(actor), writes == 4}};
      const bool raced = std::ranges::any_of(past, [&](const Past& other) {
        return other.begin < own.end && own.begin < other.end &&
               (own.touch.writes || other.touch.writes) && !other.touch.precedes(clock);
      });
      require(history.add(own.begin, own.end, own.touch, clock).has_value() == raced,
              raced ? "a conflict is missed" : "a conflict is made up");
      if (raced) return;
      past.push_back(own);
      VectorClock known = clock;
      for (const VectorClock& other : clocks) known.meet(other);
      if (forgets == 9) history.forget(known);
    }
  });
}

TEST(SimulatedDevice, PoisonsFreshMemory) {
  SimulatedHardware simulated({must(find_profile("small"))});
  on_rig(simulated, [](Rig& rig) {
    const auto host = rig.pinned(std::vector<float>(256));
    Lane& lane = rig.lane();
    lane.submit({Copy{vram(rig), host.bytes()}});
    must(lane.finish());
    EXPECT_THAT(rig.read(host), testing::Each(testing::IsNan()));
  });
}

// Which of two streams with equal work ends first, and the digest of the run.
std::pair<uint32_t, uint64_t> race(uint64_t seed) {
  SimulatedHardware simulated({must(find_profile("small")), DeviceMode::exact, 0.3}, seed);
  uint32_t last = 0;
  on_rig(simulated, [&](Rig& rig) {
    const Flag flag = rig.flag();
    for (const uint32_t runner : {1, 2})
      rig.lane().submit({Zero{vram(rig)}, RaiseFlag{flag, runner}});
    dawdle(rig);
    last = rig.device().read_flag(flag);
  });
  return {last, simulated.machine.scheduler().digest()};
}

TEST(SimulatedDevice, TheSeedAloneOrdersTheStreams) {
  std::set<uint32_t> outcomes;
  std::vector<std::string> clutter;  // moves the next run's buffers
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    const auto first = race(seed);
    clutter.emplace_back(1280, 'x');
    EXPECT_EQ(race(seed), first);
    outcomes.insert(first.first);
  }
  EXPECT_EQ(outcomes, (std::set<uint32_t>{1, 2}));
}

TEST(SimulatedDevice, TakesBackAKilledProcessesMemorySoonOrLate) {
  std::set<bool> free_at_exit;
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    SimulatedHardware simulated({must(find_profile("small"))}, seed);
    Process& victim = simulated.start([](Runtime& runtime, DeviceProvider& devices) {
      const conformance::Subject subject = {runtime, devices, {DeviceKind::cuda}, "/"};
      Rig rig(subject);
      rig.lane().submit(
          {AwaitFlag{rig.flag(), 1, 1h}, Zero{rig.allocate(MemoryKind::device, 900 * kMiB)}});
      runtime.sleep(Wait::idle("the kill"));
    });
    Scheduler& scheduler = simulated.machine.scheduler();
    simulated.machine.run_until_exit(victim, scheduler.now() + 1s);
    EXPECT_EQ(simulated.hardware.describe_streams(), "gpu0/check: await_flag (check), 2 queued\n");
    EXPECT_EQ(simulated.hardware.live_bytes(MemoryKind::device), 900 * kMiB);
    victim.die({.signal = 9});
    simulated.machine.run_until_exit(victim);
    EXPECT_EQ(simulated.hardware.live_buffers(), 0);
    EXPECT_EQ(simulated.machine.ram().used_bytes, 0U);

    on_rig(simulated, [&](Rig& rig) {
      free_at_exit.insert(must(rig.device().read_memory()).available_bytes > 900 * kMiB);
      rig.runtime().sleep(rig.runtime().within(1s, "the driver"));
      EXPECT_EQ(must(rig.device().read_memory()).available_bytes, (1024 - 16) * kMiB);
    });
    EXPECT_EQ(simulated.violations(), "");
  }
  EXPECT_EQ(free_at_exit.size(), 2U);
}

}  // namespace
}  // namespace varve::sim
