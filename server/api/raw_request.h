// Reads the requests that have no chat format: OpenAI's Completions, and llama.cpp's /completion
// and /infill. Apart from the prompt, they take the same fields.
#pragma once

#include "server/api/request.h"

namespace varve::api {

GenerationRequest read_completion_request(const Field& body);
GenerationRequest read_infill_request(const Field& body);

// A string, or an array of strings and token ids.
chat::RawText read_raw_text(const Field& text);

}  // namespace varve::api
