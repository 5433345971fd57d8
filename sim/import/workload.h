#pragma once

#include <vector>

#include "sim/import/read/evidence.h"
#include "sim/scenario/scenario.h"

namespace varve::importer {

// An entry as the simulation will send it, with every gap filled.
struct Planned {
  size_t client = 0;
  size_t turn = 0;
  int64_t prompt_tokens = 0;
  int64_t reused = 0;
  int64_t max_tokens = 0;
  Duration at{};
};

struct Workload {
  std::vector<sim::Client> clients;
  std::vector<std::optional<Planned>> planned;  // for each entry; nothing if it is left out
  Duration longest{};                           // that a request may be expected to take
};

// Clients whose prompts have the entries' lengths and share their prefixes. What it assumes goes
// into the evidence's notes.
Workload plan_workload(Evidence& evidence, int64_t max_context);

}  // namespace varve::importer
