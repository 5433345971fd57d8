#pragma once

#include <vector>

#include "engine/protocol/server_options.h"
#include "server/supervisor/state.h"

namespace varve::supervisor {

Policy make_policy(const ServerOptions& options);

// The server's one place of decision. It does no I/O: the same events give the same decisions.
std::vector<Decision> decide(State& state, const Event& event);

// When event::Tick is next due; Instant::max() while there is nothing to watch.
Instant next_tick(const State& state);

}  // namespace varve::supervisor
