#pragma once

#include "server/recorder/recording.h"
#include "server/recorder/timeline.h"

namespace varve::timeline {

Timeline timeline_of(const recorder::Recording& recording);

}  // namespace varve::timeline
