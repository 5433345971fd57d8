// Published models on users' machines, Windows among them, for the search.
#pragma once

#include "engine/seam/random.h"
#include "sim/scenario/scenario.h"

namespace varve::sim {

// Keeps the clients of a drawn scenario, with longer prompts, and draws all else anew.
void make_full_size(Random random, Scenario& scenario);

}  // namespace varve::sim
