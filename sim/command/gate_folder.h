#pragma once

#include <string>
#include <vector>

#include "sim/gate/plan.h"

namespace varve::sim::gate {

// The scenarios and recordings in a folder, each with `settings` over its options. The
// `baseline` may lie there too.
Result<std::vector<NamedScenario>> read_folder(const std::string& folder,
                                               const std::vector<std::string>& settings,
                                               const std::string& baseline);

}  // namespace varve::sim::gate
