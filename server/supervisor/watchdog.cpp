#include "server/supervisor/watchdog.h"

#include <algorithm>

namespace varve::supervisor {

void Watchdog::observe(const WatchdogLimits& limits, Duration worked, uint64_t units_now) {
  // A long gap between ticks means that the server stood still too, as in a suspend.
  worked = std::min(worked, 2 * limits.tick());
  silent = units_now == units ? silent + worked : Duration::zero();
  window += worked;
  window_units += units_now - units;
  units = units_now;

  const bool enough =
      static_cast<double>(window_units) >= limits.min_units_per_s * to_seconds(limits.silence);
  if (!enough && window < limits.silence) return;
  crawled = enough ? Duration::zero() : crawled + window;
  window = Duration::zero();
  window_units = 0;
}

}  // namespace varve::supervisor
