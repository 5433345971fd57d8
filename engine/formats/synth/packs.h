#pragma once

#include <string>
#include <vector>

#include "engine/formats/gguf/writer.h"
#include "engine/formats/synth/synth.h"

namespace varve::synth {

// Of qwen4exp.
std::vector<std::string> published_pack_names();

// Gives each tensor its type and its file. The recipe's pack is a tensor type; or MIXED, where each
// tensor draws any type by the seed; or, for qwen4exp, a published pack, which comes first where a
// name is both. Case is ignored.
Result<std::vector<gguf::TensorPlan>> plan_pack(const Recipe& recipe);

}  // namespace varve::synth
