#pragma once

#include <string>

#include "engine/formats/gguf/metadata.h"
#include "engine/protocol/field.h"
#include "engine/seam/files.h"

namespace varve::convert {

// Adds the folder's tokenizer, padded to `size` tokens, with its end tokens, chat template and
// sampling defaults. `config` is the text model's part of config.json.
Status add_tokenizer(FileSystem& files, const std::string& folder, const Field& config,
                     uint32_t size, gguf::Metadata& metadata);

}  // namespace varve::convert
