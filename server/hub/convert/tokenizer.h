#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "engine/gguf/metadata.h"
#include "engine/runtime/files.h"

namespace varve::hub {

// Adds the folder's tokenizer, padded to `size` tokens, with its end tokens, chat template and
// sampling defaults. `config` is the text model's part of config.json.
Status add_tokenizer(FileSystem& files, const std::string& folder, const nlohmann::json& config,
                     uint32_t size, gguf::Metadata& metadata);

}  // namespace varve::hub
