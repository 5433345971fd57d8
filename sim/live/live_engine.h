#pragma once

#include <string>

#include "engine/runtime/runtime.h"

namespace varve::sim {

// The engine process of `varve serve --device sim:PROFILE`. The production engine runs on a
// simulated machine whose clock follows the real one, and talks to the real server.
int run_live_engine(Runtime& real, const std::string& profile);

}  // namespace varve::sim
