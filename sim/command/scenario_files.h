// Reads the files of a user's own set-up that a scenario names: a measured profile, the server's
// config file, and the headers of a GGUF model.
#pragma once

#include <string>
#include <vector>

#include "sim/scenario/scenario.h"

namespace varve::sim {

// `path` is the scenario's, from whose folder the names count. Afterwards the scenario holds the
// profile and the options themselves, and its model's absolute path. `settings` are KEY=VALUE, and
// go over all other options.
Status read_named_files(const std::string& path, const std::vector<std::string>& settings,
                        Scenario& scenario);

// The absolute paths of the profile and the config file that it names, before they are read.
std::vector<std::string> named_json_files(const std::string& path, const Scenario& scenario);

}  // namespace varve::sim
