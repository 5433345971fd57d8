// The grammar of an answer that has to be JSON or a call, or that may call a strict tool.
#pragma once

#include <atomic>

#include "engine/wire/grammar.h"
#include "server/api/request.h"
#include "server/chat/answer_reader.h"

namespace varve::api {

// Empty for a request that asks for none of these. Reasoning stays free: the
// grammar has its opening, and goes on after its closing. The error is `closed` once another thread
// has set `abandoned`.
Result<wire::Grammar> answer_grammar(const GenerationRequest& request, chat::AnswerSyntax syntax,
                                     const std::atomic<bool>* abandoned = nullptr);

}  // namespace varve::api
