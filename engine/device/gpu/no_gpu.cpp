// Stands in for the GPU device in a build with neither CUDA nor HIP.
#include "engine/device/gpu/gpu_device.h"

namespace varve {

std::optional<DeviceKind> built_gpu_kind() { return std::nullopt; }

Result<std::unique_ptr<Device>> open_gpu_device(const DeviceRequest& request) {
  const bool hip = request.kind == DeviceKind::hip;
  return make_error(ErrorCode::unsupported, "this varve was built without {} (CMake option {})",
                    hip ? "HIP" : "CUDA", hip ? "VARVE_HIP" : "VARVE_CUDA");
}

}  // namespace varve
