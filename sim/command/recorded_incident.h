// What the commands that examine a recording or a report share.
#pragma once

#include <initializer_list>
#include <string>

#include "server/recorder/recording.h"

namespace varve::sim {

// Gives the stacks' addresses their functions' names. Without a path, by this very program, if it
// is the recorded build.
Status name_stacks(recorder::Recording& recording, const std::string& program_path);

Status check_not_overwritten(const std::string& input, std::initializer_list<std::string> outputs);

}  // namespace varve::sim
