// The catalogue's faults that could give an incident's symptom, aimed at its place.
#pragma once

#include <vector>

#include "sim/replay/plan.h"

namespace varve::replay {

// For each way, `unforced`'s scenario with its faults: at the exact place, and then less and less
// exactly. `unforced` is a run that says when that place is reached.
std::vector<std::vector<sim::Scenario>> ways_to_force(const recorder::Incident& incident,
                                                      const Plan& plan,
                                                      const sim::History& unforced);

// Each fault that can slow answers from `at` on, with a first guess at the delay that makes so many
// tokens take `excess_s` longer.
std::vector<faults::Fault> ways_to_slow(const sim::Scenario& scenario, Duration at, double tokens,
                                        double excess_s);

}  // namespace varve::replay
