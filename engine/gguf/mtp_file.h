#pragma once

#include <string>

#include "engine/gguf/model_file.h"
#include "engine/options/engine_options.h"
#include "engine/runtime/runtime.h"

namespace varve::gguf {

// Set in the metadata if the MTP layer normalises its input over all streams together.
inline constexpr const char* kMtpWholeNormKey = "varve.mtp_whole_norm";

// Makes `model` hold the MTP layer that the options ask for, as the block after its last, and no
// other. Returns the value of --mtp that gives this again without a search: a path, "on" for the
// model's own layer, or "off". Only a file that was named and cannot be used is an error.
Result<std::string> attach_mtp(Runtime& runtime, const EngineOptions& options, ModelFile& model);
// The same among other files than the runtime's.
Result<std::string> attach_mtp(Runtime& runtime, FileSystem& files, const EngineOptions& options,
                               ModelFile& model);

bool has_mtp(const ModelFile& model);

}  // namespace varve::gguf
