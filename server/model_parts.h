// Describes a model's files as the server finds them, for its engines to hold them to.
#pragma once

#include <vector>

#include "engine/formats/gguf/model_file.h"
#include "engine/protocol/model_part.h"

namespace varve {

Status add_parts(const gguf::ModelFile& model, bool is_encoder,
                 std::vector<wire::ModelPart>& parts);

}  // namespace varve
