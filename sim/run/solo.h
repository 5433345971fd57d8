#pragma once

#include <vector>

#include "sim/checkers/history.h"
#include "sim/run/models.h"

namespace varve::sim {

// As many tokens as `request` got, from a fresh engine that has nothing else to do: on the CPU,
// with no faults, no cache, no drafts and no graphs. Fewer if that engine fails.
std::vector<wire::Token> run_cold_and_alone(const EngineRequest& request, const ModelFiles& model,
                                            const EngineOptions& options);

}  // namespace varve::sim
