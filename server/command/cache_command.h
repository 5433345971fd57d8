// `varve cache`: shows and clears the conversations that are stored on disk.
#pragma once

#include "engine/options/command_line.h"

namespace varve {

int cache_command(const Arguments& arguments);

}  // namespace varve
