#pragma once

#include <string>
#include <vector>

#include "sim/checkers/history.h"

// A probe names a rare path. One that a long search never reaches shows a gap in the search.
namespace varve::sim {

// Each kind of fault is a probe too.
std::vector<std::string> probe_names();
std::vector<std::string> probes_reached(const History& history);

}  // namespace varve::sim
