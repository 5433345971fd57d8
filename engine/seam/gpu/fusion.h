#pragma once

#include <span>

#include "engine/seam/gpu/work.h"

namespace varve::gpu {

// Enqueues the operations at the front that share launches, and returns how many they are: 0 if the
// first has to go alone. A decode step pays more for its launches than for most of its work.
size_t enqueue_fused_run(Launcher& launcher, const Destination& destination,
                         std::span<const Operation> operations);

}  // namespace varve::gpu
