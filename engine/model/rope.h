#pragma once

#include "engine/formats/gguf/geometry.h"
#include "engine/model/weights.h"
#include "kernels/ops/attention.h"

namespace varve {

// The rotation that a file's geometry and its rope_freqs tensor describe.
ops::Rope read_rope(const arch::Geometry& geometry, Weights& weights);

}  // namespace varve
