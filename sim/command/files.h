#pragma once

#include "server/recorder/recording.h"
#include "sim/scenario/scenario.h"

// A runtime has a thread for its log, so these keep one only while no worker is forked.
namespace varve::sim {

// A file, or else a scenario that the binary holds, as it is written.
Result<Scenario> read_scenario(const std::string& path);
// The same with the files that it names, and with `settings` (KEY=VALUE) over its options.
Result<Scenario> load_scenario(const std::string& path,
                               const std::vector<std::string>& settings = {});
Result<recorder::Recording> load_recording(const std::string& path);
Status save(const std::string& path, std::string_view contents);

}  // namespace varve::sim
