#pragma once

#include "engine/options/command_line.h"

namespace varve {

int import_command(const Arguments& arguments);

}  // namespace varve
