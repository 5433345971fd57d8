#pragma once

#include "engine/gguf/geometry.h"
#include "engine/model/weights.h"
#include "kernels/ops/attention.h"

namespace varve {

// The rotation that a file's geometry and its rope_freqs tensor describe.
ops::Rope read_rope(const layout::Geometry& geometry, Weights& weights);

}  // namespace varve
