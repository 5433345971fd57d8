#pragma once

#include <variant>

#include "kernels/ops/attention.h"
#include "kernels/ops/dense.h"
#include "kernels/ops/sampling.h"

namespace varve::ops {

// Every operation that computes.
using Kernel =
    std::variant<Embed, GatherRows, RmsNorm, MatMul, GatedMatMul, RopeAndStore, Attention, Sample>;

}  // namespace varve::ops
