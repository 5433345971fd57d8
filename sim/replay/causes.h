// Tries what could account for an incident, and sorts it by how near it comes to the recording.
#pragma once

#include "sim/replay/comparer.h"

namespace varve::replay {

// `calm` is `rerun.unforced`'s scenario without what others took while the engine ran. Fills in
// the causes and the certainty, and may refit `unforced`.
Status rank_causes(const recorder::Recording& recording, const Plan& plan,
                   const sim::Scenario& calm, Comparer& comparer, Rerun& rerun);

}  // namespace varve::replay
