#pragma once

#include "server/recorder/recording.h"
#include "server/recorder/timeline.h"

namespace varve::timeline {

Timeline timeline_of(const recorder::Recording& recording);

// What /health would have answered at each moment, whether or not anybody asked. Times count from
// `origin`.
void add_health(const recorder::Recording& recording, Instant origin, Lane& lane);
// The tokens of prompts, at the times at which they had been read.
std::vector<Point> prompt_tokens_in(const recorder::Recording& recording, Instant origin);

}  // namespace varve::timeline
