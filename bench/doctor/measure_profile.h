#pragma once

#include "bench/doctor/survey.h"
#include "engine/runtime/runtime.h"
#include "sim/profiles/profile.h"

namespace varve::bench {

// Times the devices for some seconds each. `cores` is the CPU pool's default size.
Result<sim::Profile> measure_profile(Runtime& runtime, DeviceProvider& devices,
                                     const Survey& survey, int32_t cores);

}  // namespace varve::bench
