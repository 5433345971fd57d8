#pragma once

#include "engine/execute/assembly.h"
#include "engine/execute/watched_stream.h"

namespace varve {

// Brings the model's tensors and constants to where its kernels read them.
Status load_weights(const Assembly& assembly, Device& device, WatchedStream& stream);

}  // namespace varve
