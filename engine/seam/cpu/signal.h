#pragma once

#include <cstdint>

#include "engine/seam/cpu/threads.h"

namespace varve::cpu {

// Spins until `ready`, or until `end`. Returns whether it is ready.
template <class Threads = SystemThreads>
bool spin_until(Instant end, auto&& ready) {
  do {
    for (int32_t i = 0; i < 32; ++i) {
      if (ready()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
  } while (Threads::now() < end);
  return false;
}

// Lets threads wait for a condition on atomics. Whoever may have made it true calls notify().
template <class Threads>
class BasicSignal {
 public:
  // Spins for `spin`, and then sleeps. False at the deadline.
  bool wait(Duration spin, Instant deadline, auto&& ready) {
    if (ready() || spin_until<Threads>(std::min(deadline, Threads::now() + spin), ready))
      return true;
    for (;;) {
      // A notify() after this load makes the sleep return at once, so none is lost.
      const uint32_t seen = notices_.load();
      if (ready()) return true;
      if (!sleep(seen, deadline)) return ready();
    }
  }

  void notify();

 private:
  bool sleep(uint32_t seen, Instant deadline);

  typename Threads::template Atomic<uint32_t> notices_ = 0;
  typename Threads::template Atomic<uint32_t> sleepers_ = 0;
};

using Signal = BasicSignal<SystemThreads>;

}  // namespace varve::cpu
