#pragma once

#include <cstdint>
#include <string_view>

#include "engine/formats/gguf/geometry.h"

namespace varve::synth {

// Every byte, then tokens made by merges, then the added tokens, then a little padding.
inline constexpr uint32_t kSmallestVocabulary = 288;

// The id of an added token, such as <|im_end|>.
uint32_t added_token(const arch::Geometry& geometry, std::string_view text);

// A byte-level BPE vocabulary of the geometry's size, and the architecture's kind of chat template.
void add_tokenizer(const arch::Geometry& geometry, gguf::Metadata& metadata);

}  // namespace varve::synth
