// The engine's plans for a machine that is only described, for `doctor`, `pull` and `serve`.
// Nothing here opens a device.
#pragma once

#include <vector>

#include "engine/protocol/planning.h"
#include "engine/seam/hardware/survey.h"

namespace varve {

// Plans as `varve serve` would with these devices and this RAM.
Planner planner_for(std::vector<FoundDevice> devices, MemoryReading ram);

// Which pack of Flash-Next to pull for this device and this RAM.
PackAdvice advise_pack(const EngineOptions& options, const FoundDevice& device, MemoryReading ram);

}  // namespace varve
