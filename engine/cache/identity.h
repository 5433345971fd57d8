#pragma once

#include <cstdint>
#include <span>

#include "engine/cache/hash.h"
#include "engine/gguf/model_file.h"

namespace varve::cache {

// Tells this model's cached blocks from any other's: by its files' sizes and times, by samples of
// its weights, and by `layout`, the numbers that decide what a block holds.
Result<Hash> model_identity(FileSystem& files, const gguf::ModelFile& model,
                            std::span<const uint64_t> layout);

}  // namespace varve::cache
