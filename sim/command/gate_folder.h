#pragma once

#include <string>
#include <vector>

#include "sim/gate/plan.h"

namespace varve::sim::gate {

// The scenarios and recordings in a folder, each with `settings` over its options.
Result<std::vector<NamedScenario>> read_folder(const std::string& folder,
                                               const std::vector<std::string>& settings);

}  // namespace varve::sim::gate
