#pragma once

#include "engine/protocol/command_line.h"

namespace varve {

int synth_command(const Arguments& arguments);

}  // namespace varve
