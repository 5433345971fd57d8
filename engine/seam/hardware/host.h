// Finding, opening and timing a machine's devices, for the commands that look at a machine without
// serving on it. real_devices.h opens this machine's, survey.h lists any DeviceProvider's, and
// limits.h measures the rates from which floors and profiles come. A Host is such a machine, real
// or simulated.
#pragma once

#include <functional>
#include <string>

#include "engine/seam/device.h"
#include "engine/seam/runtime.h"

namespace varve {

struct Host {
  Runtime& runtime;
  DeviceProvider& devices;
  std::string system;
  int32_t cores = 0;
  bool computes = true;      // or its devices only take the time
  bool loads_driver = true;  // when a GPU is opened, which then holds VRAM until the process ends
};

// Returns an exit status.
using HostProgram = std::function<int(const Host&)>;

}  // namespace varve
