#pragma once

#include "engine/options/command_line.h"
#include "engine/options/options.h"
#include "engine/runtime/runtime.h"
#include "server/hub/examine.h"

namespace varve {

// Has the last word on the options that the flags and the config file have set.
using AdjustOptions = void (*)(Runtime&, Options&);

int serve_command(const Arguments& arguments, AdjustOptions adjust, hub::MakePlanner make_planner);
int chat_command(const Arguments& arguments, hub::MakePlanner make_planner);
int report_command(const Arguments& arguments);
int connect_command(const Arguments& arguments);
int options_command(const Arguments& arguments);

}  // namespace varve
