// How far a simulated run is from a recorded incident. Both are read from their recordings by the
// same code, so a fault is known only by what it leaves there.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "server/recorder/summary.h"

namespace varve::replay {

// A distance of 1 is a factor of two in time. An incident that does not come at all weighs this.
inline constexpr double kNoSuchIncident = 12;

struct Symptom {
  recorder::Incident incident;
  std::optional<recorder::Evidence> evidence;
};

// In kind, stage and way of ending.
bool is_same_incident(const recorder::Incident& recorded, const recorder::Incident& simulated);
double symptom_distance(const Symptom& recorded, const Symptom& simulated);

// Where the watchdog's ticks found a working engine.
struct Whereabouts {
  std::map<std::string, double> waiting_for;  // shares of the ticks
  double in_one_layer = 0;                    // the share of the commonest
};

Whereabouts whereabouts_in(const recorder::Recording& recording, Instant from, Instant to);
double whereabouts_distance(const Whereabouts& recorded, const Whereabouts& simulated);

}  // namespace varve::replay
