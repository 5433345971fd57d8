#pragma once

#include "engine/formats/gguf/model_file.h"
#include "engine/protocol/options.h"
#include "engine/seam/runtime.h"

namespace varve {

// Turns --conversation-cache-mib auto into a number, and says where the disk tier lies.
void resolve_conversation_cache(Runtime& runtime, const gguf::ModelFile& file, Options& options);

}  // namespace varve
