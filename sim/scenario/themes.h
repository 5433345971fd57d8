#pragma once

#include "engine/seam/random.h"
#include "sim/scenario/scenario.h"

namespace varve::sim {

// Some paths need several things at once, which independent draws seldom bring together. This
// bends some of the drawn scenarios towards one of them.
void draw_theme(Random random, Scenario& scenario);

}  // namespace varve::sim
