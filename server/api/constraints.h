#pragma once

#include "engine/wire/grammar.h"
#include "server/api/request.h"
#include "server/chat/answer_reader.h"

namespace varve::api {

// For a request that asks for JSON or forces a tool call; otherwise empty. Reasoning stays free.
Result<wire::Grammar> answer_grammar(const GenerationRequest& request, chat::AnswerSyntax syntax);

}  // namespace varve::api
