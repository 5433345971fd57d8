// llama.cpp's routes between text and tokens. None of them needs the engine.
#pragma once

#include "server/api/service.h"
#include "server/http/exchange.h"

namespace varve::api {

void tokenize_text(Service& service, http::Exchange& exchange);
void detokenize_tokens(Service& service, http::Exchange& exchange);
// The prompt of a Chat Completions request, as text.
void apply_template(Service& service, http::Exchange& exchange);

}  // namespace varve::api
