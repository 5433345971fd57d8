#pragma once

#include <string>

#include "engine/formats/gguf/model_file.h"
#include "engine/protocol/engine_options.h"
#include "engine/seam/runtime.h"

namespace varve::gguf {

// Set in the metadata if the MTP layer normalises its input over all streams together.
inline constexpr const char* kMtpWholeNormKey = "varve.mtp_whole_norm";

// Its published packs come without the layer.
inline constexpr std::string_view kFlashNextMtpName =
    "unsloth/Qwen3.8-Flash-Next-GGUF/MTP/mtp-Qwen3.8-Flash-Next-Q8_0.gguf";

// Makes `model` hold the MTP layer that the options ask for, as the block after its last, and no
// other. Returns the value of --mtp that gives this again without a search: a path, "on" for the
// model's own layer, or "off". It fails only for a named file that cannot be used, and for a
// `model` that is itself an MTP file.
Result<std::string> attach_mtp(Runtime& runtime, const EngineOptions& options, ModelFile& model);
// The same among other files than the runtime's.
Result<std::string> attach_mtp(Runtime& runtime, FileSystem& files, const EngineOptions& options,
                               ModelFile& model);

bool has_mtp(const ModelFile& model);
// Whether the file holds that layer and none of the model's.
bool is_mtp_file(const ModelFile& file);

}  // namespace varve::gguf
