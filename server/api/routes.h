// The HTTP APIs: OpenAI's, Anthropic's and llama.cpp's, and varve's own status routes. Start with
// routes.cpp.
//
// Each generation API is a Dialect (dialect.h), which only translates: its JSON to one
// GenerationRequest (request.h), and the answer's events back to JSON. The rest is written once.
// serve_generation() (generation.h) prepares the request, and a Relay (relay.h) owns it while it
// runs, on the task of the client's connection. Service has all that requests share.
#pragma once

#include "server/api/service.h"
#include "server/http/exchange.h"

namespace varve::api {

// The server's HTTP handler: checks access, and hands the request to its route.
void route(Service& service, http::Exchange& exchange);

}  // namespace varve::api
