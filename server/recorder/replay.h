#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/protocol/comparison.h"
#include "server/recorder/recording.h"

namespace varve::recorder {

// Feeds the events to this build's supervisor, under `policy` if that is given.
wire::Comparison replay(const Recording& recording,
                        const std::optional<supervisor::Policy>& policy);

// The recorded policy with "KEY=VALUE" changes; nothing if it depends on none of them.
Result<std::optional<supervisor::Policy>> changed_policy(
    const Recording& recording, const std::vector<std::string>& assignments);

}  // namespace varve::recorder
