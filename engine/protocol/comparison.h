#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "engine/seam/time.h"

namespace varve::wire {

struct Divergence {
  int64_t event_number = 0;  // from 1
  Duration when{};           // since the recording's first event
  std::string event;         // these three are JSON
  std::string recorded;
  std::string replayed;
};

// What came of making one process's recorded decisions again. Nothing is compared after the first
// difference: from there on, other things would have happened.
struct Comparison {
  int64_t events = 0;
  int64_t decisions = 0;  // in the recording
  int64_t matched = 0;    // before the divergence
  std::optional<Divergence> divergence;
};

}  // namespace varve::wire
