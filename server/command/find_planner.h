#pragma once

#include "server/command/wiring.h"

namespace varve {

// For the machine that --device means. A child process looks at the GPUs: here a driver would hold
// VRAM for as long as the download or the server runs, and a wedged one would hang it.
Result<Planner> find_planner(Runtime& runtime, const Wiring& wiring, const DeviceChoice& device);

}  // namespace varve
