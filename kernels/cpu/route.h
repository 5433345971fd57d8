#pragma once

#include "kernels/ops/experts.h"

namespace varve::cpu {

// Gives each of the route's listed groups its worker.
void assign_workers(const ops::Route& op);

}  // namespace varve::cpu
