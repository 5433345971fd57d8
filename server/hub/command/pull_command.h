#pragma once

#include "engine/options/command_line.h"
#include "server/hub/examine.h"

namespace varve {

int pull_command(const Arguments& arguments, hub::MakePlanner make_planner);

}  // namespace varve
