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
#include "server/http/message.h"

namespace varve::api {

// The server's HTTP handler: checks access, and hands the request to its route.
void route(Service& service, http::Exchange& exchange);

// status_routes.cpp and metrics.cpp. These answer from what the server knows, and never wait for
// the engine.

http::Response get_health(Service& service, const http::Request& request);
http::Response get_models(Service& service, const http::Request& request);
http::Response get_status(Service& service, const http::Request& request);
// Strata's /status: whether it is busy, and with what.
http::Response get_activity(Service& service, const http::Request& request);
http::Response get_slots(Service& service, const http::Request& request);
http::Response get_props(Service& service, const http::Request& request);
// Strata's JSON, unless the query or the Accept header asks for Prometheus's text.
http::Response get_metrics(Service& service, const http::Request& request);
http::Response get_prometheus_metrics(Service& service, const http::Request& request);

// debug_routes.cpp: what the flight recorder holds.

http::Response get_recording(Service& service, const http::Request& request);
// These two take ?incident=ID, with an id from /metrics.
http::Response get_timeline(Service& service, const http::Request& request);
http::Response get_report(Service& service, const http::Request& request);

// token_routes.cpp: llama.cpp's routes between text and tokens. None of them needs the engine.

void tokenize_text(Service& service, http::Exchange& exchange);
void detokenize_tokens(Service& service, http::Exchange& exchange);
// The prompt of a Chat Completions request, as text.
void apply_template(Service& service, http::Exchange& exchange);

// load_routes.cpp. Each answers when it has taken effect, or when it is clear that it will not.

void load_model(Service& service, http::Exchange& exchange);
void unload_model(Service& service, http::Exchange& exchange);
// Has the expert cache leave `reserve_mib` of VRAM to other programs, or take it back.
void reserve_vram(Service& service, http::Exchange& exchange);

// session_routes.cpp.

// POST /slots/0?action=save|restore. Either is a request for one token after the conversation, so
// it waits for an engine, outlives its death and is cancelled like any other.
void save_or_restore_session(Service& service, http::Exchange& exchange);

}  // namespace varve::api
