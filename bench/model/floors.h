#pragma once

#include <cstdint>

#include "bench/model/limits.h"
#include "engine/execute/memory_plan.h"

// The least time that work can take on a device, whatever the engine does.
namespace varve::bench {

// One step for `streams` sequences of this length: the weights once, and each one's KV and state.
double decode_floor_s(const MemoryPlan& plan, const DeviceLimits& limits, int32_t streams,
                      int32_t length);

// Per chunk of 8,192 tokens, the larger of its arithmetic and one reading of the weights.
double prompt_floor_s(const MemoryPlan& plan, const DeviceLimits& limits, int32_t tokens);

}  // namespace varve::bench
