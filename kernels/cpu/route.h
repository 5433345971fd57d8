#pragma once

#include "kernels/ops/experts.h"

namespace varve::cpu {

// Gives each of the route's listed groups its worker.
void assign_workers(const ops::Route& op);
// All that the operation does to its `tally`.
void add_to_tally(const ops::Experts& op);

}  // namespace varve::cpu
