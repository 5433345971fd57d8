#pragma once

#include <memory>
#include <optional>

#include "engine/device/device.h"

namespace varve {

// The kind of GPU that this build drives, if any.
std::optional<DeviceKind> built_gpu_kind();

// Fails as DeviceProvider::open does. Deadlines are read from the machine's monotonic clock.
Result<std::unique_ptr<Device>> open_gpu_device(const DeviceRequest& request);

}  // namespace varve
