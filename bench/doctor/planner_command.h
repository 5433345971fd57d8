// The planner that main.cpp hands to `pull` and `serve`.
#pragma once

#include "engine/options/command_line.h"
#include "server/hub/examine.h"

namespace varve {

// A hub::MakePlanner. A child process looks at the GPUs: here a driver would hold VRAM for as long
// as the download or the server runs, and a wedged one would hang it.
Result<hub::Planner> make_planner(Runtime& runtime, const std::string& device);

// `varve survey`: that child.
int survey_command(const Arguments& arguments);

}  // namespace varve
