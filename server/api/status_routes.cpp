#include "server/api/status_routes.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "server/api/access.h"
#include "server/api/dialect.h"

namespace varve::api {
namespace {

using supervisor::Phase;

bool is_loaded(const Service& service) { return service.supervisor.state().phase == Phase::ready; }

int64_t unix_seconds(const Service& service, Instant time) {
  return (service.runtime.unix_time_ms() - (service.runtime.now() - time) / 1ms) / 1000;
}

Json failure_json(const Service& service, const supervisor::Failure& failure) {
  return {{"time", unix_seconds(service, failure.time)},
          {"kind", to_string(failure.kind)},
          {"message", failure.text}};
}

Json engine_json(const Service& service) {
  const supervisor::Supervisor& supervisor = service.supervisor;
  const std::optional<int> pid = supervisor.engine_pid();
  return {{"pid", pid ? Json(*pid) : Json()},
          {"device", supervisor.engine().device},
          {"restarts", supervisor.state().restarts}};
}

Json queue_json(const Service& service) {
  const auto& requests = service.supervisor.state().requests;
  const auto running = std::count_if(requests.begin(), requests.end(),
                                     [](const auto& request) { return request.running; });
  return {{"running", running}, {"queued", std::ssize(requests) - running}};
}

}  // namespace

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
          {"predicted_per_second", figures.decode_tokens_per_s()}};
}

http::Response get_health(Service& service, const http::Request& request) {
  const ServerOptions& options = service.options.server;
  const supervisor::Health health = service.supervisor.health();
  Json json = {{"status", health.status},
               {"service", "varve"},
               {"model", options.model_name},
               {"max_context", service.options.engine.max_context},
               {"loaded", is_loaded(service)},
               {"images", false},
               {"api_key", !options.api_keys.empty()}};
  if (has_valid_key(options, request)) {
    const auto& failure = service.supervisor.state().last_failure;
    json["detail"] = health.detail;
    json["engine"] = engine_json(service);
    json["requests"] = queue_json(service);
    json["last_failure"] = failure ? failure_json(service, *failure) : Json();
  }
  return {.status = health.serving ? 200 : 503, .body = to_text(json)};
}

http::Response get_models(Service& service, const http::Request& /*request*/) {
  std::vector<std::string> names = service.options.server.aliases;
  names.insert(names.begin(), service.options.server.model_name);
  const Json text_only = Json::array({"text"});
  Json models = Json::array();
  for (const std::string& name : names) {
    models.push_back(
        {{"id", name},
         {"object", "model"},
         {"created", unix_seconds(service, service.started)},
         {"owned_by", "varve"},
         {"status", {{"value", is_loaded(service) ? "loaded" : "unloaded"}}},
         {"meta", {{"n_ctx", service.options.engine.max_context}}},
         {"architecture", {{"input_modalities", text_only}, {"output_modalities", text_only}}}});
  }
  return {.body = to_text({{"object", "list"}, {"data", std::move(models)}})};
}

}  // namespace varve::api
