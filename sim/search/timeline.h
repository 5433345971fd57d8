#pragma once

#include "server/recorder/timeline.h"
#include "sim/run/simulation.h"

namespace varve::sim {

// The run should have kept samples.
timeline::Timeline timeline_of(const Run& run, uint64_t seed);

}  // namespace varve::sim
