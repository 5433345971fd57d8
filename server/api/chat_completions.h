#pragma once

#include <memory>

#include "server/api/dialect.h"

namespace varve::api {

// OpenAI's Chat Completions.
std::unique_ptr<Dialect> chat_completions_dialect();

GenerationRequest read_chat_completions_request(const Field& body);

}  // namespace varve::api
