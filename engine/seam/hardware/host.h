// A machine that `doctor` and `pull` examine. This folder opens, finds and times its devices.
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
