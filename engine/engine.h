#pragma once

#include "engine/device/device.h"
#include "engine/runtime/runtime.h"

namespace varve {

// The engine process, from its parent's first message to its exit status. The server starts it
// with the arguments "engine" and the `device` option.
int run_engine(Runtime& runtime, DeviceProvider& devices);

}  // namespace varve
