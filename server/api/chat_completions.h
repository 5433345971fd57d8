#pragma once

#include <memory>
#include <span>

#include "server/api/dialect.h"

namespace varve::api {

// OpenAI's Chat Completions.
std::unique_ptr<Dialect> chat_completions_dialect();

GenerationRequest read_chat_completions_request(const Field& body);

// As both of OpenAI's APIs list them.
Json scores_json(std::span<const ScoredToken> scores);

}  // namespace varve::api
