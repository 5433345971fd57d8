#pragma once

#include <string>
#include <vector>

#include "engine/device/device.h"

namespace varve::bench {

struct FoundDevice {
  DeviceRequest request;
  std::string name;
  MemoryReading memory;
  DeviceInfo info;
};

struct Survey {
  FoundDevice cpu;
  std::vector<FoundDevice> gpus;
  std::vector<Error> broken_gpus;   // there, but not to be opened
  std::vector<Error> missing_gpus;  // why there is none of a kind
};

// Opens each of the machine's devices for a moment.
Result<Survey> survey_devices(DeviceProvider& devices);

}  // namespace varve::bench
