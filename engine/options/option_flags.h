#pragma once

#include <vector>

#include "engine/options/command_line.h"
#include "engine/options/options.h"

namespace varve {

// A flag for each row, but for `model`, which commands take as an argument.
void add_flags(CommandLine& line, const std::vector<Option>& table);

}  // namespace varve
