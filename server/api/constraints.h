// The grammar of an answer that has to be JSON or a call, or that may call a strict tool.
#pragma once

#include "engine/protocol/grammar.h"
#include "engine/seam/budget.h"
#include "server/api/request.h"
#include "server/chat/answer_reader.h"

namespace varve::api {

// Whether it asks for JSON, forces a call or has a strict tool.
bool needs_grammar(const GenerationRequest& request);

// Empty if it needs none. Reasoning stays free: the grammar has its opening, and goes on after its
// closing. The error is `closed` if the budget was stopped.
Result<wire::Grammar> answer_grammar(const GenerationRequest& request, chat::AnswerSyntax syntax,
                                     Budget& budget);

}  // namespace varve::api
