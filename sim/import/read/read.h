// Reads what users hand to `varve import` into Evidence (evidence.h), which holds only what the
// input says; guesses are made later. strata.h reads Strata's two logs and the prose around them,
// and traces.h reads workload traces.
#pragma once

#include <span>
#include <string>

#include "engine/seam/status.h"
#include "sim/import/read/evidence.h"

namespace varve::importer {

struct Input {
  std::string name;
  std::string bytes;
};

// Either logs and reports, or traces. It is an error if they hold no request and no failure.
Result<Evidence> read_evidence(std::span<const Input> inputs);

}  // namespace varve::importer
