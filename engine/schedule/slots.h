#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "engine/protocol/schema.h"
#include "engine/schedule/decisions.h"
#include "engine/schedule/limits.h"

namespace varve::schedule {

// What one sequence has on the device: KV pages and recurrent state. A slot keeps its contents when
// its request ends, so that the conversation's next request can resume there.
struct Slot {
  std::vector<int32_t> pages;
  bool busy = false;
  uint64_t last_use = 0;
  // While it is not busy:
  std::set<cache::Mark> valid_to;       // its pages hold these prefixes
  std::optional<cache::Mark> state_at;  // its recurrent state
};

// The device's slots and pages. A page belongs to one slot; those of idle slots count as free.
class Slots {
 public:
  explicit Slots(const Limits& limits);

  const Slot& operator[](int32_t slot) const { return slots_[slot]; }
  // Least recently used first.
  std::vector<int32_t> idle() const;
  int32_t available_pages() const;
  // The most tokens that a busy slot could grow to.
  int32_t room_for(int32_t slot) const;

  // Keeps the pages of the first `kept_tokens` tokens.
  void occupy(int32_t slot, int32_t kept_tokens);
  // The pages that it lacks must be available.
  void grow(int32_t slot, int32_t tokens, Decisions& decisions);
  void release(int32_t slot, std::set<cache::Mark> valid_to, std::optional<cache::Mark> state_at);
  // While all are idle: keeps only what the first slot holds in the first `pages` pages, and makes
  // that slot the next to be used. It will grow into no other pages before it has all of these.
  void keep_only_first(int32_t pages);
  // Empties the idle slots that hold this prefix.
  void forget(const cache::Mark& mark);

 private:
  template <class>
  friend struct wire::Schema;

  void truncate(Slot& slot, int32_t pages);

  Limits limits_;
  std::vector<Slot> slots_;
  std::set<int32_t> free_pages_;
  uint64_t uses_ = 0;
};

}  // namespace varve::schedule
