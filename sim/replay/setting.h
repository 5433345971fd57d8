#pragma once

#include <algorithm>

#include "sim/replay/plan.h"

namespace varve::replay {

// Model, options and machine.
Status choose_setting(const recorder::Recording& recording, const recorder::Incident& incident,
                      Plan& plan);

int64_t mib_in(uint64_t bytes);
// What is neither free nor in varve's ledger.
int64_t foreign_mib(const wire::Gauges& gauges);

// When something that was recorded happens in the scenario.
struct Clock {
  Instant origin;
  Duration lead{};

  Duration operator()(Instant time) const {
    return lead + std::clamp<Duration>(time - origin, 0s, 1000h);
  }
};

// What went of the GPU's memory and of the available RAM while the incident's engine ran.
void add_neighbours(const recorder::Recording& recording, const recorder::Incident& incident,
                    const Clock& clock, Plan& plan);

}  // namespace varve::replay
