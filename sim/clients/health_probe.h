#pragma once

#include "sim/clients/line.h"

namespace varve::sim {

// Asks /health once, as a load balancer would.
HealthReading ask_health(const Outside& outside, Line& line);

}  // namespace varve::sim
