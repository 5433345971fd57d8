// The simulated CPU device has no threads, so each run also puts the real pool through a trial of
// its own, with a switch of threads possible at every atomic operation.
#pragma once

#include "engine/seam/random.h"
#include "sim/checkers/checkers.h"
#include "sim/runtime/fiber.h"

namespace varve::sim {

// Each share runs once, within its batch, and no thread sleeps through its wake-up.
void try_pool(Random random, StackPool& stacks, Findings findings);

}  // namespace varve::sim
