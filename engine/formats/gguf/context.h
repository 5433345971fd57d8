#pragma once

#include <cstdint>
#include <string>

#include "engine/formats/gguf/model_file.h"
#include "engine/protocol/engine_options.h"
#include "engine/seam/memory.h"

// How long a model's context is, and the RAM for past ones. Server, engine and doctor all ask.
namespace varve::gguf {

// Writes --rope-scaling and --rope-scale over the file's own keys.
Status apply_rope_options(Metadata& metadata, const EngineOptions& options);

// What the model was trained on, stretched by its RoPE scaling.
Result<int64_t> longest_context(const Metadata& metadata);

// What `--max-context auto` means for this model on a machine with this RAM.
Result<int64_t> automatic_context(const ModelFile& file, const EngineOptions& options,
                                  MemoryReading ram);

// --conversation-cache-mib, up to three quarters of the available RAM. `auto` is two fifths of what
// the weights leave, up to 8 GiB.
int64_t conversation_cache_mib(const ModelFile& file, const EngineOptions& options,
                               MemoryReading ram);

}  // namespace varve::gguf
