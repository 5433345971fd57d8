#pragma once

#include "engine/device/device.h"
#include "engine/runtime/runtime.h"

namespace varve::bench {

// The best that a device was seen to do.
struct DeviceLimits {
  double read_bytes_per_s = 0;
  double multiply_adds_per_s = 0;  // int8
};

Result<DeviceLimits> measure_limits(Runtime& runtime, Device& device);

}  // namespace varve::bench
