#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/recorder/recording.h"

namespace varve::recorder {

struct Divergence {
  int64_t event_number = 0;  // from 1
  Duration when{};           // since the first event
  std::string event;         // these three are JSON
  std::string recorded;
  std::string replayed;
};

struct ReplayResult {
  int64_t events = 0;
  int64_t decisions = 0;  // in the recording
  int64_t matched = 0;    // before the divergence
  Instant start;
  Duration span{};
  std::optional<Divergence> divergence;
  std::vector<supervisor::Failure> incidents;  // as recorded
};

// Feeds the events to this build's state machine, under `policy` if that is given. It compares no
// further than the first difference: from there on, the engine would have done other things.
ReplayResult replay(const Recording& recording, const std::optional<supervisor::Policy>& policy);

// The recorded policy with "KEY=VALUE" changes. An option that it does not depend on is an error.
Result<supervisor::Policy> changed_policy(const Recording& recording,
                                          const std::vector<std::string>& assignments);

}  // namespace varve::recorder
