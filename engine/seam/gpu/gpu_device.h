#pragma once

#include <memory>
#include <optional>

#include "engine/seam/device.h"

namespace varve {

// The kind of GPU that this build drives, if any.
std::optional<DeviceKind> built_gpu_kind();

inline Error not_built_for(DeviceKind kind) {
  const std::string_view name = kind == DeviceKind::hip ? "HIP" : "CUDA";
  return make_error(ErrorCode::unsupported,
                    "this varve was built without {0} (CMake option VARVE_{0})", name);
}

// Fails as DeviceProvider::open does. Deadlines are read from the machine's monotonic clock.
Result<std::unique_ptr<Device>> open_gpu_device(const DeviceRequest& request);

}  // namespace varve
