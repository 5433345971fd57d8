#pragma once

#include "engine/model/hyperparameters.h"
#include "engine/model/weights.h"
#include "kernels/ops/attention.h"

namespace varve {

// The rotation that a file's rope.* keys and its rope_freqs tensor describe.
ops::Rope read_rope(Hyperparameters& keys, Weights& weights, int32_t head_size,
                    ops::RopePairing pairing);

}  // namespace varve
