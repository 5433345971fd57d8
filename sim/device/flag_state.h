#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "sim/device/ordering.h"
#include "sim/runtime/scheduler.h"

namespace varve::sim {

// A stream that is held by a flag or an event.
class Waiter {
 public:
  virtual ~Waiter() = default;
  virtual void look_again() = 0;
};

// What goes with a flag's word: who waits for it, and what is known to one who sees a value.
class FlagState {
 public:
  // The word has gone from `before` to `value`.
  void set(uint32_t before, uint32_t value, const VectorClock& clock);
  // Adds what preceded the first setting to `value` or more. Later ones were seen only by luck.
  void acquire(uint32_t value, VectorClock& clock) const;

  std::vector<Waiter*> streams;
  WaitQueue host;

 private:
  struct Setting {
    uint32_t value = 0;
    VectorClock clock;
  };
  std::deque<Setting> rising_;  // the latest, since the word was last lowered
};

}  // namespace varve::sim
