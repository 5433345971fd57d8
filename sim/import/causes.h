#pragma once

#include <string>
#include <vector>

#include "faults/fault.h"
#include "sim/import/workload.h"

namespace varve::importer {

// One way in which the catalogue's faults could give a failure's symptom.
struct Cause {
  std::vector<faults::Fault> faults;
  std::optional<double> distance;  // of its simulation from the logged figures, once ranked

  std::string name() const;  // "device-slow + stream-stuck"
};

// For an entry with a failure, aimed at the place where that happened. The plainest comes first.
std::vector<Cause> causes_of(const Entry& entry, const Planned& planned);

}  // namespace varve::importer
