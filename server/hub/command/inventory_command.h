// `varve list` and `varve rm`.
#pragma once

#include "engine/options/command_line.h"

namespace varve {

int list_command(const Arguments& arguments);
int remove_command(const Arguments& arguments);

}  // namespace varve
