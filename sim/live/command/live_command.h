#pragma once

#include "engine/options/command_line.h"
#include "server/hub/examine.h"

namespace varve {

// `varve engine DEVICE`: on a simulated machine if DEVICE is sim:PROFILE, and else engine_command.
int live_or_real_engine_command(const Arguments& arguments);

// `varve serve`, less what an engine on a simulated machine cannot do.
int live_or_real_serve_command(const Arguments& arguments, hub::MakePlanner make_planner);

}  // namespace varve
