// What a command's MODEL means: a GGUF file, a checkpoint's folder, or a name on the hub. These
// show progress on standard error, and block the calling thread.
#pragma once

#include <string>

#include "server/command/wiring.h"
#include "server/hub/store.h"

namespace varve {

inline constexpr int64_t kDefaultStallSeconds = 30;

// Converts or downloads what is not here yet. A model that cannot run is refused before its weights
// are fetched; one that does not fit is fetched with a warning, as it may be for another machine.
Result<hub::ModelPaths> pull_model(Runtime& runtime, const Options& options, const Wiring& wiring,
                                   const std::string& pack = "",
                                   int64_t stall_s = kDefaultStallSeconds);

// The same with headers only.
Result<hub::Preview> preview_model(Runtime& runtime, const Options& options,
                                   const std::string& pack);

}  // namespace varve
