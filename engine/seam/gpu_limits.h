// What the GPU's kernels cannot do. The real GPU device and the simulated one both go by these
// rules, which need neither a card nor a GPU toolkit.
#pragma once

#include "engine/seam/operation.h"
#include "engine/seam/status.h"
#include "kernels/gpu_shared_memory.h"

namespace varve {

// `unsupported`, with the reason, unless a card with this DeviceInfo::shared_bytes can run it. Of
// an address only the alignment counts. What passes with the default runs on every supported card.
Status check_gpu_limits(const Operation& operation, uint64_t shared_bytes = gpu::kLeastSharedBytes);

}  // namespace varve
