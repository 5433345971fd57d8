#pragma once

#include <span>

#include "kernels/gpu/transfer.h"
#include "kernels/ops/kernel.h"

// Decode operations that share launches, with the results that they have apart.
namespace varve::gpu {

// After the wait, if it has a flag.
void enqueue_combine(Launcher& launcher, FlagWait wait, const ops::CombineExperts& op);

// Routed experts in two launches, each with some MatMuls and GatedMatMuls of as many rows. Those
// use the experts' scratch in place of their own.
void enqueue_exact_experts(Launcher& launcher, const ops::Experts& op,
                           std::span<const ops::Kernel* const> with_first = {},
                           std::span<const ops::Kernel* const> with_second = {});

}  // namespace varve::gpu
