#include "sim/device/ordering.h"

#include <algorithm>

namespace varve::sim {

void VectorClock::advance(Actor actor) {
  if (actor >= ticks_.size()) ticks_.resize(actor + 1);
  ++ticks_[actor];
}

void VectorClock::join(const VectorClock& other) {
  if (other.ticks_.size() > ticks_.size()) ticks_.resize(other.ticks_.size());
  for (size_t actor = 0; actor < other.ticks_.size(); ++actor) {
    ticks_[actor] = std::max(ticks_[actor], other.ticks_[actor]);
  }
}

AccessHistory::Cells::iterator AccessHistory::split_at(uint64_t offset) {
  const auto after = cells_.upper_bound(offset);
  const auto holder = std::prev(after);
  return holder->first == offset ? holder : cells_.emplace_hint(after, offset, holder->second);
}

std::optional<Touch> AccessHistory::add(uint64_t begin, uint64_t end, const Touch& touch,
                                        const VectorClock& clock) {
  const auto first = split_at(begin);
  auto last = std::next(first);
  if (last == cells_.end() || last->first != end) last = split_at(end);

  std::optional<Touch> conflict;
  for (auto at = first; at != last;) {
    Cell& cell = at->second;
    if (!cell.write.precedes(clock)) conflict = cell.write;
    // Whatever follows this touch follows those reads too.
    std::erase_if(cell.reads, [&](const Touch& read) { return read.precedes(clock); });
    if (touch.writes) {
      if (!cell.reads.empty()) conflict = cell.reads.front();
      cell.reads.clear();
      cell.write = touch;
    } else {
      cell.reads.push_back(touch);
    }
    at = at != first && std::prev(at)->second == cell ? cells_.erase(at) : std::next(at);
  }
  return conflict;
}

}  // namespace varve::sim
