#pragma once

#include "engine/options/command_line.h"

namespace varve {

int synth_command(const Arguments& arguments);

}  // namespace varve
