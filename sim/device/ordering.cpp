#include "sim/device/ordering.h"

#include <algorithm>

namespace varve::sim {
namespace {

// Cells are cheaper to walk than to merge and split again, so a start goes only when long unused.
constexpr uint32_t kStaleCrossings = 1000;

}  // namespace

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

const Touch* AccessHistory::Cell::conflict_with(const Touch& touch,
                                                const VectorClock& clock) const {
  if (!write.precedes(clock)) return &write;
  if (!touch.writes) return nullptr;
  if (!read.precedes(clock)) return &read;
  for (const Touch& other : other_reads) {
    if (!other.precedes(clock)) return &other;
  }
  return nullptr;
}

void AccessHistory::Cell::note(const Touch& touch, const VectorClock& clock) {
  if (touch.writes) {
    write = touch;
    read = {};
    other_reads.clear();
    return;
  }
  // Whatever follows this read follows those that precede it too, so they can be forgotten.
  std::erase_if(other_reads, [&](const Touch& other) { return other.precedes(clock); });
  if (!read.precedes(clock)) other_reads.push_back(read);
  read = touch;
}

size_t AccessHistory::split_at(uint64_t offset) {
  const auto after = std::ranges::upper_bound(starts_, offset) - starts_.begin();
  if (starts_[after - 1] == offset) return after - 1;
  starts_.insert(starts_.begin() + after, offset);
  cells_.insert(cells_.begin() + after, cells_[after - 1]);
  return after;
}

void AccessHistory::drop_stale_starts(size_t first, size_t last) {
  size_t kept = first + 1;
  for (size_t index = kept; index < last; ++index) {
    const Cell& cell = cells_[index];
    if (cell.crossings >= kStaleCrossings && cell.is_like(cells_[kept - 1])) continue;
    starts_[kept] = starts_[index];
    std::swap(cells_[kept++], cells_[index]);
  }
  starts_.erase(starts_.begin() + kept, starts_.begin() + last);
  cells_.erase(cells_.begin() + kept, cells_.begin() + last);
}

std::optional<Touch> AccessHistory::add(uint64_t begin, uint64_t end, const Touch& touch,
                                        const VectorClock& clock, size_t& hint) {
  if (hint >= starts_.size() || starts_[hint] != begin) hint = split_at(begin);
  std::optional<Touch> conflict;
  bool some_are_stale = false;
  size_t index = hint;
  for (; starts_[index] < end; ++index) {
    if (index + 1 == starts_.size() || starts_[index + 1] > end) split_at(end);
    Cell& cell = cells_[index];
    if (const Touch* other = cell.conflict_with(touch, clock)) conflict = *other;
    cell.note(touch, clock);
    if (++cell.crossings % kStaleCrossings == 0) some_are_stale = true;
  }
  cells_[hint].crossings = cells_[index].crossings = 0;
  if (some_are_stale) drop_stale_starts(hint, index);
  return conflict;
}

}  // namespace varve::sim
