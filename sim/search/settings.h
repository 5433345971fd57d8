// What `--set` and `--vary` change in a scenario.
#pragma once

#include <string_view>

#include "sim/scenario/scenario.h"

namespace varve::sim {

// Whether the key is an option's, and not the scenario's own.
bool names_an_option(std::string_view assignment);

// An error if the scenario's simulation would ignore this "OPTION=VALUE".
Status check_obeyed(const Scenario& scenario, std::string_view option);

// "KEY=VALUE". The key is an option of `varve serve`; "KIND.FIELD", for each fault of that kind; or
// a path in the scenario's JSON, such as "memory.ram_mib" or "faults.0.at_s". An option that a
// simulation would ignore is refused.
Status apply_setting(Scenario& scenario, std::string_view assignment);

}  // namespace varve::sim
