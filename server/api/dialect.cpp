#include "server/api/dialect.h"
#include "server/api/json.h"

namespace varve::api {

std::string_view finish_reason(StopReason reason) {
  if (reason == StopReason::length) return "length";
  return reason == StopReason::tool_calls ? "tool_calls" : "stop";
}

std::string json_event(const Json& json) { return http::server_sent_event(to_text(json)); }

Json timings_json(const supervisor::JobFigures& figures) {
  const auto per_token_ms = [](double rate) { return rate > 0 ? 1000 / rate : 0; };
  return {{"cache_n", figures.reused_tokens},
          {"prompt_n", figures.tokens_read - figures.reused_tokens},
          {"prompt_ms", to_seconds(figures.prompt_time()) * 1000},
          {"prompt_per_token_ms", per_token_ms(figures.prompt_tokens_per_s())},
          {"prompt_per_second", figures.prompt_tokens_per_s()},
          {"predicted_n", figures.generated},
          {"predicted_ms", to_seconds(figures.decode_time()) * 1000},
          {"predicted_per_token_ms", per_token_ms(figures.decode_tokens_per_s())},
          {"predicted_per_second", figures.decode_tokens_per_s()},
          {"draft_n", figures.drafts_tried},
          {"draft_n_accepted", figures.drafts_accepted}};
}

}  // namespace varve::api
