#pragma once

#include "sim/import/read/evidence.h"
#include "sim/scenario/scenario.h"

namespace varve::importer {

// Of those that have a GPU.
Profile nearest_profile(const Setup& setup);

// A scenario with the model, the options and the nearest profile, and as yet no clients. What it
// assumes or leaves out goes into the evidence's notes.
sim::Scenario choose_setting(Evidence& evidence);

}  // namespace varve::importer
