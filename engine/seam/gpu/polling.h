#pragma once

#include <chrono>
#include <thread>

#include "engine/seam/time.h"

namespace varve::gpu {

// False if the deadline passes before `done()` holds. The driver's own waits have no deadline.
// It spins through the length of a decode step, where waking late would cost speed, and then naps.
template <class Done>
bool poll_until(Instant deadline, Done done) {
  const auto now = [] { return Instant(std::chrono::steady_clock::now().time_since_epoch()); };
  const Instant nap_from = now() + 20ms;
  for (;;) {
    const Instant time = now();
    if (done()) return true;
    if (time >= deadline) return false;
    if (time < nap_from) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(50us);
    }
  }
}

}  // namespace varve::gpu
