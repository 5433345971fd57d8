#pragma once

#include <span>

#include "engine/formats/gguf/tensors.h"
#include "engine/formats/synth/synth.h"

namespace varve::synth {

// Fills whole rows of a tensor, from `first_row` on. Every parameter is random, and scaled so that
// activations stay near 1 at any depth and answers depend on the whole context.
void fill_rows(const Recipe& recipe, const arch::TensorLayout& tensor, TensorType type,
               uint64_t first_row, std::span<std::byte> bytes);

}  // namespace varve::synth
