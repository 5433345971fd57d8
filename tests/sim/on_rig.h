#pragma once

#include "engine/seam/conformance/rig.h"
#include "tests/support/simulated_hardware.h"

namespace varve::sim {

using conformance::Lane;
using conformance::Rig;

// Runs `body` as a process that has the profile's first GPU and its CPU open.
inline void on_rig(SimulatedHardware& simulated, const std::function<void(Rig&)>& body,
                   DeviceKind kind = DeviceKind::cuda) {
  simulated.run([&](Runtime& runtime, DeviceProvider& devices) {
    const conformance::Subject subject = {runtime, devices, {kind}, "/"};
    Rig rig(subject);
    body(rig);
    rig.drain();
  });
}

}  // namespace varve::sim
