#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "engine/protocol/comparison.h"
#include "engine/schedule/scheduler.h"

namespace varve::journal {

struct EngineReplay : wire::Comparison {
  std::string damage;  // if not empty, why reading stopped before the end
};

using Decide = std::function<schedule::Decisions(schedule::Scheduler&, const schedule::Event&)>;

// Feeds a recording's "engine_" lines, from the first snapshot on, to this build's scheduler. Times
// count from `start`. The scheduler trusts its events, so made-up ones can crash it.
EngineReplay replay(std::string_view lines, Instant start,
                    const Decide& decide = &schedule::Scheduler::handle);

}  // namespace varve::journal
