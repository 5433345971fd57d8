#pragma once

#include "kernels/gpu/launcher.h"
#include "kernels/ops/kernel.h"

namespace varve::gpu {

// Nothing is read on the host, so it can be captured.
void enqueue_kernel(Launcher& launcher, const ops::Kernel& kernel);

}  // namespace varve::gpu
