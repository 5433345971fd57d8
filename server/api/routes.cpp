#include "server/api/routes.h"

#include <array>

#include "server/api/access.h"
#include "server/api/anthropic_messages.h"
#include "server/api/chat_completions.h"
#include "server/api/completions.h"
#include "server/api/generation.h"
#include "server/api/responses.h"
#include "server/web/page.h"

namespace varve::api {
namespace {

enum class Key { needed, not_needed };

// For the routes that parse their body on the thread that serves.
constexpr uint64_t kSmallBody = 64 << 10;

struct Route {
  std::string_view method;
  std::string_view path;
  void (*serve)(Service&, http::Exchange&);
  Key key = Key::needed;
  uint64_t most_body_bytes = UINT64_MAX;
};

template <auto kMakeDialect>
void generate(Service& service, http::Exchange& exchange) {
  serve_generation(service, exchange, *kMakeDialect());
}

template <auto kMakeResponse>
void answer(Service& service, http::Exchange& exchange) {
  exchange.respond(kMakeResponse(service, exchange.request()));
}

void get_page_file(Service& /*service*/, http::Exchange& exchange) {
  exchange.respond(*web::find_file(exchange.request().path));
}

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "/v1/chat/completions", generate<chat_completions_dialect>},
    {"POST", "/v1/responses", generate<responses_dialect>},
    {"POST", "/v1/messages", generate<messages_dialect>},
    {"POST", "/v1/messages/count_tokens", count_message_tokens},
    {"POST", "/v1/completions", generate<completions_dialect>},
    {"POST", "/completion", generate<llama_completion_dialect>},
    {"POST", "/infill", generate<llama_infill_dialect>},
    {"POST", "/tokenize", tokenize_text},
    {"POST", "/detokenize", detokenize_tokens},
    {"POST", "/apply-template", apply_template},
    {"GET", "/v1/models", answer<get_models>},
    {"GET", "/health", answer<get_health>, Key::not_needed},
    {"GET", "/v1/status", answer<get_status>},
    {"GET", "/status", answer<get_activity>},
    {"GET", "/slots", answer<get_slots>},
    {"POST", "/slots/0", save_or_restore_session, Key::needed, kSmallBody},
    {"GET", "/props", answer<get_props>},
    {"GET", "/metrics", answer<get_metrics>},
    {"GET", "/metrics/prometheus", answer<get_prometheus_metrics>},
    {"GET", "/debug/recording", answer<get_recording>},
    {"GET", "/debug/timeline", answer<get_timeline>},
    {"GET", "/debug/report", answer<get_report>},
    {"POST", "/load", load_model},
    {"POST", "/unload", unload_model},
    {"POST", "/v1/vram", reserve_vram, Key::needed, kSmallBody},
    {"GET", "/", get_page_file, Key::not_needed},
});

const Route* find_route(std::string_view path) {
  if (web::find_file(path)) path = "/";
  if (path.starts_with("/v1/models/")) path = "/v1/models";
  if (path.size() > 2 && path.ends_with('/')) path.remove_suffix(1);
  for (const Route& candidate : kRoutes) {
    if (candidate.path == path) return &candidate;
  }
  return nullptr;
}

ApiError no_such_route(const std::string& path) {
  std::string message = fmt::format("there is no route {}", path.substr(0, 100));
  if (find_route("/v1" + path) != nullptr) message += "; the base URL should end in /v1";
  if (path.starts_with("/v1/v1/")) message += "; the base URL should not end in /v1";
  return {404, "not_found", message};
}

// At most one line a second, so that guessing cannot flood the log.
void log_refused_key(Service& service, const http::Request& request, const Route& route) {
  RefusedKeys& refused = service.refused_keys;
  const Instant now = service.runtime.now();
  if (now < refused.next_line) {
    ++refused.unlogged;
    return;
  }
  const bool has_one = request.header("authorization") || request.header("x-api-key");
  std::string line = fmt::format("refused {} {} from {}: the API key is {}", route.method,
                                 route.path, request.peer, has_one ? "wrong" : "missing");
  if (refused.unlogged > 0)
    line += fmt::format(" ({} more since the last such line)", refused.unlogged);
  service.runtime.log(LogLevel::warning, "key_refused", line,
                      {{"route", route.path},
                       {"peer", request.peer},
                       {"has_key", has_one},
                       {"unlogged", refused.unlogged}});
  refused = {.next_line = now + 1s};
}

std::optional<http::Response> turn_down(Service& service, const http::Request& request,
                                        const Route* found) {
  if (found == nullptr) return error_response(no_such_route(request.path));
  if (request.method == "OPTIONS") return http::Response{.status = 204, .content_type = ""};
  if (found->method != (request.method == "HEAD" ? "GET" : request.method)) {
    http::Response response = error_response(
        {405, "method_not_allowed", fmt::format("{} takes {}", found->path, found->method)});
    response.headers.push_back({"Allow", std::string(found->method)});
    return response;
  }
  if (found->key == Key::needed && !has_valid_key(service.options.server, request)) {
    log_refused_key(service, request, *found);
    http::Response response = error_response(
        {401, "invalid_api_key",
         "the API key is missing or wrong; send it as 'Authorization: Bearer KEY' or 'x-api-key'"});
    response.headers.push_back({"WWW-Authenticate", "Bearer"});
    return response;
  }
  return std::nullopt;
}

}  // namespace

void route(Service& service, http::Exchange& exchange) {
  const http::Request& request = exchange.request();
  const ServerOptions& options = service.options.server;
  if (const std::optional<ApiError> error = check_host_and_origin(options, request)) {
    exchange.respond(error_response(*error));
    return;
  }
  for (http::Header& header : cors_headers(request)) exchange.add_header(std::move(header));
  const Route* found = find_route(request.path);
  if (const std::optional<http::Response> refusal = turn_down(service, request, found)) {
    exchange.respond(*refusal);
  } else if (found->method == "GET" || exchange.read_body(found->most_body_bytes).ok()) {
    found->serve(service, exchange);
  }
}

}  // namespace varve::api
