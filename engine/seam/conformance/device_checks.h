// What engine/seam/device.h promises, as checks that run on any device. The tests run them on the
// real and the simulated devices, which keeps the two alike, and `varve doctor --check-device` runs
// them on a user's card. A check is a function of a Rig (rig.h), which owns all that the check
// makes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/seam/device.h"
#include "engine/seam/runtime.h"

namespace varve::conformance {

class Rig;

struct DeviceCheck {
  std::string_view name;
  void (*run)(Rig&);
};

std::vector<DeviceCheck> device_checks();

struct Subject {
  Runtime& runtime;
  DeviceProvider& devices;
  DeviceRequest request;
  std::string folder;  // an existing one, for a small temporary file
  // False for a simulation without weights: kernels' results and bulk contents go unchecked.
  bool computes = true;
};

// Opens the device, and the CPU beside it, afresh. An error says what was observed instead.
Status run_check(const DeviceCheck& check, const Subject& subject);

}  // namespace varve::conformance
