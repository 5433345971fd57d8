#pragma once

#include "sim/clients/line.h"
#include "sim/run/service.h"

namespace varve::sim {

// The clients' process. It runs the scenario's clients while it asks /health now and then. Then it
// stops the faults, sees that the server has recovered, and notes what that still holds.
void run_workload(const Outside& outside, Service& service);

}  // namespace varve::sim
