// The sampler that llama.cpp calls `infill`, which editors ask for: it ends a suggestion as soon as
// the model is unsure of it. It works on the likeliest tokens, so it runs on the host.
#pragma once

#include <span>

#include "engine/formats/gguf/vocabulary.h"
#include "engine/protocol/messages.h"

namespace varve {

// `likeliest` has the request's top_k tokens, likeliest first, and there is a stop token. As on the
// device, the result is a function of the logits, the seed and the position.
wire::Alternative sample_for_infill(std::span<const wire::Alternative> likeliest,
                                    const wire::Submit& request, int32_t position,
                                    const gguf::Vocabulary& vocabulary);

}  // namespace varve
