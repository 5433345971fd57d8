// The operations that a model is made of. Each is a plain struct of regions and sizes, which owns
// nothing: the arguments of the CPU's kernel, of the GPU's, and of the simulator's cost model.
// operands.h has what they share; start with dense.h.
#pragma once

#include <variant>

#include "kernels/ops/attention.h"
#include "kernels/ops/dense.h"
#include "kernels/ops/experts.h"
#include "kernels/ops/hyper.h"
#include "kernels/ops/indexer.h"
#include "kernels/ops/kv_streaming.h"
#include "kernels/ops/probes.h"
#include "kernels/ops/recurrent.h"
#include "kernels/ops/sampling.h"
#include "kernels/ops/vision.h"

namespace varve::ops {

// Every operation that computes.
using Kernel =
    std::variant<Embed, RmsNorm, MatMul, GatedMatMul, RopeAndStore, Attention, Sample, CutPatches,
                 AddPatchPositions, LayerNorm, AddBias, TurnPatches, PatchAttention, ReadProbe,
                 MultiplyProbe, DeltaNet, NgramMix, JoinPrevious, IndexBlocks, SelectBlocks,
                 FetchKv, HyperUpdate, HyperRead, Route, Experts, CombineExperts>;

}  // namespace varve::ops
