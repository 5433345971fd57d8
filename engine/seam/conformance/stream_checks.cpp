#include "engine/seam/conformance/rig.h"

namespace varve::conformance {
namespace {

using ops::AwaitFlag;
using ops::Copy;
using ops::RaiseFlag;

constexpr uint64_t kBytes = 1000;

void an_unrecorded_event_is_reached(Rig& rig) {
  Event& event = rig.event();
  need(event.wait(rig.runtime().within(0s, "an unrecorded event")));
  Lane& lane = rig.lane();
  need(lane.stream().wait_for(event));
  need(lane.finish());
}

void an_event_can_time_out_and_be_awaited_again(Rig& rig) {
  const Flag gate = rig.flag();
  const Out<std::byte> source = rig.allocate(MemoryKind::pinned, kBytes);
  const Out<std::byte> target = rig.allocate(MemoryKind::pinned, kBytes);
  Lane& lane = rig.lane();
  lane.submit({AwaitFlag{gate, 2, kPatience}, Copy{source, target}});
  Event& done = lane.mark();
  rig.device().set_flag(gate, 1);
  const Wait glance = rig.briefly();
  expect_error(done.wait(glance), ErrorCode::timed_out, glance.what);
  expect(rig.runtime().now() >= glance.deadline, "the wait ended before its deadline");

  rig.device().write(source, pattern(kBytes, 1));
  rig.device().set_flag(gate, 3);
  need(done.wait(rig.patiently()));
  need(done.wait(rig.runtime().within(0s, "a reached event")));
  expect(rig.read(target) == pattern(kBytes, 1), "the copy ran before its flag");
}

void a_flag_publishes_what_came_before(Rig& rig) {
  const Flag done = rig.flag();
  const Out<std::byte> source = rig.allocate(MemoryKind::pinned, 100 * kBytes);
  const Out<std::byte> memory = rig.allocate(MemoryKind::device, source.count);
  const Out<std::byte> target = rig.allocate(MemoryKind::pinned, source.count);
  Lane& lane = rig.lane();
  expect_error(rig.device().wait_flag(done, 1, rig.briefly()), ErrorCode::timed_out, "a glance");
  for (uint32_t round = 1; round <= 20; ++round) {
    rig.device().write(source, pattern(source.count, round));
    lane.submit({Copy{source, memory}, Copy{memory, target}, RaiseFlag{done, 2 * round}});
    need(rig.device().wait_flag(done, 2 * round - 1, rig.patiently()));
    expect(rig.device().read_flag(done) == 2 * round, "the flag has the wrong value");
    expect(rig.read(target) == pattern(source.count, round), "the flag overtook the copy");
  }
}

void a_held_stream_holds_no_other(Rig& rig) {
  const Flag gate = rig.flag();
  const Out<std::byte> source = rig.pinned(pattern(kBytes, 1));
  const Out<std::byte> memory = rig.allocate(MemoryKind::device, kBytes);
  const Out<std::byte> target = rig.allocate(MemoryKind::pinned, kBytes);
  Lane& held = rig.lane();
  Lane& other = rig.lane();
  held.submit({AwaitFlag{gate, 1, kPatience}, Copy{memory, target}});
  other.submit({Copy{source, memory}, RaiseFlag{gate, 1}});
  need(held.finish());
  expect(rig.read(target) == pattern(kBytes, 1), "the copy ran before its flag");
}

void a_stream_waits_for_an_event_as_last_recorded(Rig& rig) {
  const Flag gate = rig.flag();
  const Out<std::byte> source = rig.pinned(pattern(kBytes, 1));
  const Out<std::byte> memory = rig.allocate(MemoryKind::device, kBytes);
  const Out<std::byte> target = rig.allocate(MemoryKind::pinned, kBytes);
  Lane& producer = rig.lane();
  Lane& consumer = rig.lane();
  producer.submit({AwaitFlag{gate, 1, kPatience}, Copy{source, memory}});
  need(consumer.stream().wait_for(producer.mark()));
  consumer.submit({Copy{memory, target}});
  producer.submit({AwaitFlag{gate, 2, 2 * kPatience}});
  Event& recorded_again = producer.mark();
  expect_error(consumer.finish(kGlance), ErrorCode::timed_out);

  rig.device().set_flag(gate, 1);
  need(consumer.finish());
  expect(rig.read(target) == pattern(kBytes, 1), "the copy ran before its event");
  expect_error(recorded_again.wait(rig.briefly()), ErrorCode::timed_out);
  rig.device().set_flag(gate, 2);
  need(recorded_again.wait(rig.patiently()));
}

void a_graph_runs_in_stream_order_at_each_launch(Rig& rig) {
  const Out<std::byte> source = rig.allocate(MemoryKind::pinned, kBytes);
  const Out<std::byte> target = rig.allocate(MemoryKind::pinned, kBytes);
  const Out<std::byte> memory = rig.allocate(MemoryKind::device, 4 * kBytes);
  const auto stage = [&](uint64_t index) { return memory.slice(index * kBytes, kBytes); };
  // Each launch moves the bytes one stage on.
  Graph& shift = rig.graph({{Copy{stage(2), stage(3)}, {"check"}},
                            {Copy{stage(1), stage(2)}, {"check"}},
                            {Copy{stage(0), stage(1)}, {"check"}},
                            {ops::Zero{stage(0)}, {"check"}}});
  Lane& lane = rig.lane();
  for (uint64_t round = 0; round < 3; ++round) {
    rig.device().write(source, pattern(kBytes, round));
    lane.submit({ops::Zero{memory}, Copy{source, stage(0)}});
    for (int launch = 0; launch < 3; ++launch) need(lane.stream().launch(shift, {"check"}));
    lane.submit({Copy{stage(3), target}});
    need(lane.finish());
    expect(rig.read(target) == pattern(kBytes, round), "three launches did not make three moves");
  }
}

void a_limit_counts_from_when_the_stream_gets_there(Rig& rig) {
  constexpr Duration kLimit = 100ms;
  const Flag gate = rig.flag();
  Lane& lane = rig.lane();
  lane.submit({AwaitFlag{gate, 1, kPatience}});
  lane.submit({AwaitFlag{gate, 2, kLimit}}, {"prefill", 3, 512});
  expect_error(lane.finish(kLimit), ErrorCode::timed_out);
  const Instant released = rig.runtime().now();
  rig.device().set_flag(gate, 1);
  expect_error(lane.finish(), ErrorCode::device_failed, "prefill, layer 3, position 512");
  // A GPU counts on a clock of its own.
  expect(rig.runtime().now() - released >= kLimit * 3 / 4, "the limit passed too soon");
}

void abort_releases_present_and_future_waits(Rig& rig) {
  const Flag arrived = rig.flag();
  const Flag never = rig.flag();
  Graph& waiting = rig.graph(
      {{RaiseFlag{arrived, 1}, {"check"}}, {AwaitFlag{never, 1, 2 * kPatience}, {"check"}}});
  Lane& present = rig.lane();
  Lane& future = rig.lane();
  need(present.stream().launch(waiting, {"check"}));
  need(rig.device().wait_flag(arrived, 1, rig.patiently()));
  rig.device().abort_waits();
  expect_error(present.finish(), ErrorCode::device_failed);
  future.submit({AwaitFlag{never, 1, 2 * kPatience}});
  expect_error(future.finish(), ErrorCode::device_failed);
}

}  // namespace

std::vector<DeviceCheck> stream_checks() {
  return {
      {"an_unrecorded_event_is_reached", an_unrecorded_event_is_reached},
      {"an_event_can_time_out_and_be_awaited_again", an_event_can_time_out_and_be_awaited_again},
      {"a_flag_publishes_what_came_before", a_flag_publishes_what_came_before},
      {"a_held_stream_holds_no_other", a_held_stream_holds_no_other},
      {"a_stream_waits_for_an_event_as_last_recorded",
       a_stream_waits_for_an_event_as_last_recorded},
      {"a_graph_runs_in_stream_order_at_each_launch", a_graph_runs_in_stream_order_at_each_launch},
      {"a_limit_counts_from_when_the_stream_gets_there",
       a_limit_counts_from_when_the_stream_gets_there},
      {"abort_releases_present_and_future_waits", abort_releases_present_and_future_waits}};
}

}  // namespace varve::conformance
