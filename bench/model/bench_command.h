// `varve bench`: times a model through the engine's own scheduler and executor, without the server,
// and gives each rate as a share of its "floor": the least time that this machine's measured limits
// allow. Start with cases.h. floors.h computes the floors, and a Session (session.h) owns a case's
// Worker.
#pragma once

#include "engine/protocol/command_line.h"

namespace varve {

// `varve bench`: a model's speed against this machine's limits.
int bench_command(const Arguments& arguments);

}  // namespace varve
