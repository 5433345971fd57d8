#pragma once

#include <string>
#include <vector>

#include "engine/protocol/field.h"
#include "engine/seam/status.h"

namespace varve::convert {

// llama.cpp's name for the way in which a tokenizer.json cuts text before merging.
Result<std::string> pre_tokenizer_name(const Field& tokenizer);

// The steps of a tokenizer.json stage: those in `list_key` if it is a Sequence, or else itself.
std::vector<Field> steps_of(const Field& stage, std::string_view list_key);

}  // namespace varve::convert
