#pragma once

#include <cstdint>

#include "engine/seam/time.h"

namespace varve::supervisor {

struct WatchdogLimits {
  Duration silence{};
  Duration crawl{};
  double min_units_per_s = 0;

  Duration tick() const { return std::min<Duration>(250ms, silence / 4); }
};

// Tells a stopped engine from a slow one. It counts only time in which the engine had work, and
// only progress sets it back: clients that give up early cannot hide a stall.
struct Watchdog {
  uint64_t units = 0;
  Duration silent{};
  // The rate is taken over windows at least as long as the limit on silence.
  Duration window{};
  uint64_t window_units = 0;
  Duration crawled{};

  void observe(const WatchdogLimits& limits, Duration worked, uint64_t units_now);
  bool slow() const { return crawled > Duration::zero(); }
};

}  // namespace varve::supervisor
