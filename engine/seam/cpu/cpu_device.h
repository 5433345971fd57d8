// The CPU as a Device. It runs the kernels of kernels/cpu/, for a whole model or, beside a GPU, for
// the experts that are not in VRAM.
//
// The device owns one Pool of worker threads (pool.h), which its streams share. Each stream owns a
// queue and a thread of its own, so one that awaits a flag holds up no other. Start with
// cpu_stream.cpp.
#pragma once

#include <memory>

#include "engine/seam/device.h"
#include "kernels/cpu/execute.h"

namespace varve {

// With 0 threads it has one for each physical core that the process may use.
Result<std::unique_ptr<Device>> open_cpu_device(int32_t threads, cpu::Isa isa = cpu::best_isa());

}  // namespace varve
