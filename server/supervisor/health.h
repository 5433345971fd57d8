#pragma once

#include <string>
#include <string_view>

#include "server/supervisor/state.h"

namespace varve::supervisor {

struct Health {
  // ok, degraded or unloaded; and when requests cannot progress: loading, stalled, restarting,
  // stuck or draining.
  std::string_view status;
  bool serving = false;
  std::string detail;
};

Health assess_health(const State& state, const wire::Progress& progress);

}  // namespace varve::supervisor
