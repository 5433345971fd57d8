#pragma once

#include <memory>
#include <span>

#include "server/api/dialect.h"
#include "server/api/json.h"

namespace varve::api {

// OpenAI's Chat Completions.
std::unique_ptr<Dialect> chat_completions_dialect();

GenerationRequest read_chat_completions_request(const Field& body);

// A verbatim array, as both of OpenAI's APIs have it. llama.cpp's adds the ids.
enum class TokenIds { hidden, shown };
Json scores_json(std::span<const ScoredToken> scores, TokenIds ids = TokenIds::hidden);

// These three are shared with Completions. A prompt counts once, however many answers it has.
Json usage_json(Answers answers);
// The events that end one answer of a stream, and all of them.
std::string last_chunk(Json chunk, const Answer& answer, bool usage_follows);
std::string end_of_chunks(Json envelope, Answers answers, bool with_usage);

}  // namespace varve::api
