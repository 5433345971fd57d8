#pragma once

#include <memory>

#include "engine/seam/device.h"
#include "kernels/cpu/execute.h"

namespace varve {

// With 0 threads it has one for each physical core that the process may use.
Result<std::unique_ptr<Device>> open_cpu_device(int32_t threads, cpu::Isa isa = cpu::best_isa());

}  // namespace varve
