#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "engine/cache/hash.h"
#include "engine/formats/gguf/model_file.h"

namespace varve::cache {

// Raise it when the CPU's kernels or a model round or lay out KV or state differently, so that no
// block of an earlier varve is taken for one of this. A GPU's prefill may change within its
// tolerance: it already rounds by the card and the chunk's length.
inline constexpr uint64_t kArithmeticVersion = 1;

// Tells this model's cached blocks from any other's: by its metadata as the options have left it,
// by a sample of each tensor, by kArithmeticVersion, and by `layout`, the numbers that decide what
// a block holds. The files' names and times play no part, so a copy of a model is the same model.
// It is quick, and cannot tell a damaged copy from a good one: WeightFiles does that.
Result<Hash> model_identity(const gguf::ModelFile& model, std::span<const uint64_t> layout,
                            const std::function<void()>& after_each_read);

}  // namespace varve::cache
