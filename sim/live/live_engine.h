// A simulated machine behind the real commands, for `--device sim:PROFILE`: to try a PC that one
// does not have. No faults are injected, but memory is as scarce and work as slow as the profile
// says. The devices do no arithmetic, so answers are random tokens. A SimulatedHost
// (simulated_host.h) owns the machine.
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
