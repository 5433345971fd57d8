#pragma once

#include "engine/protocol/profile.h"
#include "engine/seam/hardware/survey.h"
#include "engine/seam/runtime.h"

namespace varve {

// Times the devices for some seconds each. `cores` is the CPU pool's default size.
Result<Profile> measure_profile(Runtime& runtime, DeviceProvider& devices, const Survey& survey,
                                int32_t cores);

}  // namespace varve
