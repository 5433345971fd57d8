#pragma once

#include <memory>

#include "engine/device/device.h"

namespace varve {

// This machine's CPU, and the GPUs that this build can drive.
std::unique_ptr<DeviceProvider> make_real_devices();

}  // namespace varve
