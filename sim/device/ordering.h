#pragma once

#include <cstdint>
#include <map>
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
  Actor actor = kHost;
  uint64_t tick = 0;  // 0 comes before everything
  bool writes = false;
  std::string_view what;  // an operation's name, or the host's call

  bool precedes(const VectorClock& clock) const { return tick <= clock.of(actor); }
  bool operator==(const Touch& other) const { return actor == other.actor && tick == other.tick; }
};

// The last write to each byte of one buffer, and the reads since.
class AccessHistory {
 public:
  // Notes `touch`, made at `clock`, and returns an earlier one with which it conflicts.
  std::optional<Touch> add(uint64_t begin, uint64_t end, const Touch& touch,
                           const VectorClock& clock);

 private:
  struct Cell {
    Touch write;
    std::vector<Touch> reads;  // none of which precedes another

    bool operator==(const Cell&) const = default;
  };
  using Cells = std::map<uint64_t, Cell>;

  Cells::iterator split_at(uint64_t offset);

  Cells cells_ = {{0, {}}};  // by first byte; each reaches to the next
};

}  // namespace varve::sim
