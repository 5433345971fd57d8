#pragma once

#include <string>

#include "engine/protocol/options.h"
#include "engine/seam/runtime.h"

namespace varve::sim {

// The engine process of `varve serve --device sim:PROFILE`. The production engine runs on a
// simulated machine whose clock follows the real one, and talks to the real server.
int run_live_engine(Runtime& real, const std::string& profile);

// Takes out of the options what that engine cannot do. With another --device it changes nothing.
void adjust_to_profile(Runtime& runtime, Options& options);

}  // namespace varve::sim
