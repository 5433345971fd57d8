#include "server/api/routes.h"

#include "server/api/access.h"
#include "server/api/dialect.h"
#include "server/api/json.h"
#include "server/api/status_json.h"
#include "server/recorder/header.h"

namespace varve::api {
namespace {

// An editor that writes the prompt for a gap itself has to be told them.
Json fim_tokens_json(const chat::ChatModel& model) {
  Json spellings = Json::array();
  if (const auto markers = model.raw().gap_markers()) {
    for (const wire::TokenId token : *markers) {
      spellings.push_back(model.tokenizer().vocabulary().bytes[token]);
    }
  }
  return spellings;
}

}  // namespace

http::Response get_health(Service& service, const http::Request& request) {
  const ServerOptions& options = service.options.server;
  const supervisor::Health health = service.supervisor.health();
  Json json = {{"status", health.status},
               {"service", "varve"},
               {"model", options.model_name},
               {"max_context", service.options.engine.max_context},
               {"loaded", is_loaded(service)},
               {"loading", loading_json(service)},
               {"images", service.picture_scale.has_value()},
               {"fim_tokens", fim_tokens_json(service.model)},
               {"api_key", !options.api_keys.empty()}};
  if (has_valid_key(options, request)) {
    const auto& failure = service.supervisor.state().last_failure;
    json["detail"] = health.detail;
    json["engine"] = engine_json(service);
    json["requests"] = queue_json(service);
    json["request_body_bytes"] = service.http->body_bytes_held();
    json["last_failure"] = failure ? failure_json(service, *failure) : Json();
  }
  return {.status = health.serving ? 200 : 503, .body = to_text(json)};
}

http::Response get_models(Service& service, const http::Request& request) {
  const auto describe = [&](std::string_view name) -> Json {
    const Json text_only = Json::array({"text"});
    const Json input = service.picture_scale ? Json::array({"text", "image"}) : text_only;
    return {{"id", name},
            {"object", "model"},
            {"created", unix_seconds(service, service.started)},
            {"owned_by", "varve"},
            {"status", {{"value", is_loaded(service) ? "loaded" : "unloaded"}}},
            {"meta", {{"n_ctx", service.options.engine.max_context}}},
            {"architecture", {{"input_modalities", input}, {"output_modalities", text_only}}}};
  };
  const ServerOptions& options = service.options.server;
  // As in a completion, any name stands for the one model.
  if (request.path.size() > std::string_view("/v1/models/").size()) {
    return {.body = to_text(describe(options.model_name))};
  }
  Json models = Json::array({describe(options.model_name)});
  for (const std::string& alias : options.aliases) models.push_back(describe(alias));
  return {.body = to_text({{"object", "list"}, {"data", std::move(models)}})};
}

http::Response get_status(Service& service, const http::Request& /*request*/) {
  const supervisor::Health health = service.supervisor.health();
  const auto& recent = service.supervisor.activity().recent;
  return {.body = to_text({{"service", "varve"},
                           {"version", recorder::varve_protocol()},
                           {"status", health.status},
                           {"detail", health.detail},
                           {"model", service.options.server.model_name},
                           {"loaded", is_loaded(service)},
                           {"loading", loading_json(service)},
                           {"engine", engine_json(service)},
                           {"uptime_s", to_seconds(service.runtime.now() - service.started)},
                           {"context", service.options.engine.max_context},
                           {"concurrency", service.options.engine.parallel},
                           {"dialects", Json::array({"chat", "responses", "messages"})},
                           {"vision", service.picture_scale.has_value()},
                           {"vram", vram_json(service)},
                           {"experts", experts_json(service)},
                           {"activity", queue_json(service)},
                           {"last_timings", recent.empty() ? Json() : timings_json(recent.front())},
                           {"machine", memory_json(service)}})};
}

// Strata runs one request, so the oldest stands for all.
http::Response get_activity(Service& service, const http::Request& /*request*/) {
  const std::vector<const supervisor::JobFigures*> running = running_jobs(service);
  Json json = {{"busy", !running.empty()},
               {"queued", queue_counts(service).queued},
               {"phase", "idle"},
               {"status", service.supervisor.health().status},
               {"loading", loading_json(service)}};
  if (running.empty()) return {.body = to_text(json)};
  const supervisor::JobFigures& figures = *running.front();
  json.update({{"phase", figures.first_token ? "answering" : "reading the prompt"},
               {"prompt_tokens", figures.prompt_tokens},
               {"generated", figures.generated},
               {"max_tokens", figures.max_tokens},
               {"elapsed_s", to_seconds(service.runtime.now() - figures.arrived)}});
  if (figures.first_token) {
    json["tokens_per_s"] = tokens_per_second(service);
    json["tokens_per_s_mean"] = figures.decode_tokens_per_s();
  }
  return {.body = to_text(json)};
}

http::Response get_slots(Service& service, const http::Request& /*request*/) {
  const std::vector<const supervisor::JobFigures*> running = running_jobs(service);
  Json slots = Json::array();
  for (int64_t slot = 0; slot < service.options.engine.parallel; ++slot) {
    const bool busy = slot < std::ssize(running);
    slots.push_back({{"id", slot},
                     {"n_ctx", service.options.engine.max_context},
                     {"is_processing", busy},
                     {"n_prompt_tokens", busy ? running[slot]->prompt_tokens : 0}});
  }
  return {.body = to_text(slots)};
}

http::Response get_props(Service& service, const http::Request& /*request*/) {
  const wire::Sampling sampling = service.defaults.sampling.over(
      service.model.default_sampling({}, service.model.usual_syntax()));
  const Json parameters = {{"temperature", sampling.temperature},
                           {"top_k", sampling.top_k},
                           {"top_p", sampling.top_p},
                           {"min_p", sampling.min_p},
                           {"presence_penalty", sampling.presence_penalty},
                           {"frequency_penalty", sampling.frequency_penalty},
                           {"repeat_penalty", sampling.repeat_penalty}};
  const bool can_think =
      service.model.usual_syntax(/*thinking=*/true).reasoning != chat::Reasoning::none;
  return {.body =
              to_text({{"default_generation_settings",
                        {{"n_ctx", service.options.engine.max_context}, {"params", parameters}}},
                       {"total_slots", service.options.engine.parallel},
                       {"model_alias", service.options.server.model_name},
                       {"model_path", service.options.engine.model},
                       {"chat_format", service.model.format_name()},
                       {"thinking", can_think},
                       {"modalities", {{"vision", service.picture_scale.has_value()}}},
                       {"build_info", fmt::format("varve {}", recorder::varve_protocol())}})};
}

}  // namespace varve::api
