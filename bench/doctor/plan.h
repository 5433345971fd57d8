// The one call of the engine's planner that `doctor`, `pull` and `serve` share.
#pragma once

#include <vector>

#include "bench/doctor/survey.h"
#include "server/hub/examine.h"

namespace varve::bench {

// Plans as `varve serve` would with these devices and this RAM. It opens no device.
hub::Planner planner_for(std::vector<FoundDevice> devices, MemoryReading ram);

}  // namespace varve::bench
