#pragma once

#include "engine/seam/device.h"
#include "engine/seam/runtime.h"

namespace varve {

// The engine process, from its parent's first message to its exit status. The server starts it
// with the arguments "engine" and the `device` option.
int run_engine(Runtime& runtime, DeviceProvider& devices);

}  // namespace varve
