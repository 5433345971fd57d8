#pragma once

#include <string>

#include "server/hub/store.h"

namespace varve {

inline constexpr int64_t kDefaultStallSeconds = 30;

// The files that a command's MODEL means: a GGUF file as it is, a checkpoint's folder converted, or
// a name on the hub, pulled unless that was done before. Shows progress on standard error, and
// blocks the calling thread. `state_dir` is the value of --state-dir.
Result<hub::PulledModel> resolve_model_for_command(Runtime& runtime, const std::string& name,
                                                   const std::string& state_dir,
                                                   const std::string& pack = "",
                                                   int64_t stall_s = kDefaultStallSeconds);

}  // namespace varve
