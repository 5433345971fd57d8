// The APIs that continue a text, or fill in a gap, without a chat format.
#pragma once

#include <memory>

#include "server/api/dialect.h"

namespace varve::api {

// OpenAI's Completions.
std::unique_ptr<Dialect> completions_dialect();

// llama.cpp's own, at /completion and at /infill.
std::unique_ptr<Dialect> llama_completion_dialect();
std::unique_ptr<Dialect> llama_infill_dialect();

}  // namespace varve::api
