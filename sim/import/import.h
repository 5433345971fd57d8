#pragma once

#include <functional>
#include <span>

#include "sim/import/causes.h"
#include "sim/import/read/read.h"

namespace varve::importer {

struct Import {
  Evidence evidence;
  Workload workload;
  sim::Scenario without_faults;
  // Those of the first failure, and the first cause of each later one.
  std::vector<Cause> causes;
  std::vector<faults::Fault> later_faults;

  sim::Scenario with(const Cause& cause) const;
  // With the first cause, if there is a failure.
  sim::Scenario scenario() const { return with(causes.empty() ? Cause() : causes.front()); }
};

Result<Import> import_inputs(std::span<const Input> inputs);

// Simulates each cause, and sorts them by how near they come to the logged figures.
Status rank_causes(Import& imported, const std::function<void(const Cause&)>& on_start);

// For people, and as `varve import --json` prints it.
std::string to_text(const Import& imported);
std::string to_json(const Import& imported);

}  // namespace varve::importer
