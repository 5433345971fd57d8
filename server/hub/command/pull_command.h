#pragma once

#include "engine/options/command_line.h"

namespace varve {

int pull_command(const Arguments& arguments);

}  // namespace varve
