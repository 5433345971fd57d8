#include "server/grammar/members.h"

#include <algorithm>
#include <bit>

namespace varve::grammar {

void write_in_order(Builder& builder, const Members& members, MemberEnds ends) {
  const schema::Count count = members.count;
  int64_t required = std::ranges::count(members.named, true, &Members::Named::is_required);
  if (std::max(required, count.least) > count.most || count.least > std::ssize(members.named) + 1) {
    return;
  }
  // A lane for each number of members so far, up to the least that will do.
  const auto new_lanes = [&] {
    std::vector<State> lanes(std::max<int64_t>(count.least, 1) + 1);
    for (State& lane : lanes) lane = builder.state();
    return lanes;
  };
  // A member needs room for the required ones after it.
  const auto add_from = [&](size_t lane, State from, State rule, State to) {
    const auto need =
        static_cast<int32_t>(count.most < schema::Count::kUnlimited ? 1 + required : 0);
    if (lane > 0) from = builder.call(from, members.separator, {}, need);
    builder.call(from, rule, to, lane > 0 ? 0 : need);
  };
  std::vector<State> lanes = new_lanes();
  builder.skip(ends.from, lanes[0]);
  for (const Members::Named& member : members.named) {
    if (builder.full()) return;
    const std::vector<State> next = new_lanes();
    required -= member.is_required ? 1 : 0;
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      add_from(lane, lanes[lane], member.rule, next[std::min(lane + 1, next.size() - 1)]);
      if (!member.is_required) builder.skip(lanes[lane], next[lane]);
    }
    lanes = next;
  }
  if (count.least == 0) builder.skip(lanes[0], ends.none);
  // Two others may have the same name, so they make up for one missing member at most.
  const State last = builder.state();
  builder.skip(lanes.back(), last);
  for (const State other : members.others) {
    add_from(lanes.size() - 2, lanes.end()[-2], other, last);
    add_from(1, last, other, last);
  }
  builder.skip(last, ends.some);
}

void write_in_any_order(Builder& builder, const Members& members, size_t tracked, MemberEnds ends) {
  std::vector<Members::Named> once;
  const State repeatable = builder.state();
  for (const State other : members.others) builder.call(repeatable, other, kEnd);
  for (const Members::Named& member : members.named) {
    if (member.is_required || members.named.size() <= tracked) {
      once.push_back(member);
    } else {
      builder.call(repeatable, member.rule, kEnd);
    }
  }
  const bool is_counted = members.others.empty() && members.named.size() <= tracked;

  // A lane for each set of them, or else for each number.
  constexpr size_t kMostInSmallGrammar = 12;
  const bool is_small = !members.is_exact && builder.size() < Builder::kMaxEdges / 8;
  const bool by_set = once.size() <= (is_small ? kMostInSmallGrammar : tracked);
  const State any_required = builder.state();
  if (!by_set && !members.is_exact) {
    for (const Members::Named& member : once) builder.call(any_required, member.rule, kEnd);
  }
  std::vector<State> after(by_set ? size_t{1} << once.size() : once.size() + 1);
  for (State& lane : after) lane = builder.state();
  if (members.count.least == 0 && std::ranges::none_of(once, &Members::Named::is_required)) {
    builder.skip(ends.from, ends.none);
  }
  for (size_t lane = 0; lane < after.size(); ++lane) {
    const State before = builder.call(after[lane], members.separator);
    if (lane == 0) builder.skip(ends.from, before);
    builder.call(before, repeatable, after[lane]);
    bool is_complete = by_set || lane == once.size();
    if (!is_complete) {
      builder.call(before, members.is_exact ? once[lane].rule : any_required, after[lane + 1]);
    }
    for (size_t index = 0; by_set && index < once.size(); ++index) {
      if ((lane >> index & 1) != 0) continue;
      builder.call(before, once[index].rule, after[lane | size_t{1} << index]);
      is_complete = is_complete && !once[index].is_required;
    }
    if (is_complete && (!is_counted || members.count.has(std::popcount(lane)))) {
      builder.skip(after[lane], ends.some);
    }
  }
}

}  // namespace varve::grammar
