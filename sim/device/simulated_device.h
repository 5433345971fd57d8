#pragma once

#include <memory>

#include "sim/device/context.h"

namespace varve::sim {

Result<std::unique_ptr<Device>> open_device(const std::shared_ptr<Context>& context,
                                            const DeviceRequest& request);

}  // namespace varve::sim
