#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

// Finds accesses that nothing puts in order, with vector clocks.
namespace varve::sim {

// The host (all of a process's tasks), or one of its streams.
using Actor = uint32_t;
inline constexpr Actor kHost = 0;

// For each actor, the last of its ticks that is known to have happened.
class VectorClock {
 public:
  uint64_t of(Actor actor) const { return actor < ticks_.size() ? ticks_[actor] : 0; }
  void advance(Actor actor);
  void join(const VectorClock& other);

 private:
  std::vector<uint64_t> ticks_;
};

struct Touch {
  uint64_t tick = 0;  // 0 comes before everything
  Actor actor = kHost;
  bool writes = false;
  std::string_view what;  // an operation's name, or the host's call

  bool precedes(const VectorClock& clock) const { return tick <= clock.of(actor); }
  bool operator==(const Touch& other) const { return tick == other.tick && actor == other.actor; }
};

// The last write to each byte of one buffer, and the reads since.
class AccessHistory {
 public:
  // Notes `touch`, made at `clock`, and returns an earlier one with which it conflicts. A caller
  // that keeps `hint` for its next access to the same range saves the search.
  std::optional<Touch> add(uint64_t begin, uint64_t end, const Touch& touch,
                           const VectorClock& clock, size_t& hint);

 private:
  struct Cell {
    Touch write;
    Touch read;                      // the latest
    std::vector<Touch> other_reads;  // which do not precede it
    uint32_t crossings = 0;          // of its start, since an access last began or ended there

    const Touch* conflict_with(const Touch& touch, const VectorClock& clock) const;
    void note(const Touch& touch, const VectorClock& clock);
    bool is_like(const Cell& other) const {
      return write == other.write && read == other.read && other_reads == other.other_reads;
    }
  };

  size_t split_at(uint64_t offset);
  void drop_stale_starts(size_t first, size_t last);

  // Cell i reaches from starts_[i] to the next start.
  std::vector<uint64_t> starts_ = {0};
  std::vector<Cell> cells_ = {Cell()};
};

}  // namespace varve::sim
