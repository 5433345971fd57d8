#pragma once

#include "engine/options/command_line.h"

namespace varve {

// `varve engine`: the child process of `varve serve`, on the real runtime and devices.
int engine_command(const Arguments& arguments);

}  // namespace varve
