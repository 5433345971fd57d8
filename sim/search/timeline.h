#pragma once

#include <string>

#include "sim/run/simulation.h"

namespace varve::sim {

// One page that needs nothing beside it. The run should have kept samples.
std::string timeline_html(const Run& run, uint64_t seed);

}  // namespace varve::sim
