#pragma once

#include "engine/protocol/command_line.h"

namespace varve {

// `varve bench`: a model's speed against this machine's limits.
int bench_command(const Arguments& arguments);

}  // namespace varve
