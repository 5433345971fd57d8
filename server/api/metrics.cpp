#include "engine/protocol/values.h"
#include "server/api/json.h"
#include "server/api/routes.h"
#include "server/api/status_json.h"

namespace varve::api {
namespace {

using supervisor::JobFigures;
using supervisor::Outcome;

constexpr std::array kOutcomes = {Outcome::completed, Outcome::cancelled, Outcome::rejected,
                                  Outcome::failed};

double to_ms(Duration time) { return to_seconds(time) * 1000; }

std::string_view finish_name(const JobFigures& figures) {
  if (figures.ending->outcome == Outcome::cancelled) return "cancel";
  if (figures.ending->outcome != Outcome::completed) return "error";
  return figures.finish == wire::Finish::length ? "length" : "stop";
}

// The engine counts the experts of all requests together, and tells a little late. So a request's
// are those from its start until the first start after its end, or until now.
wire::Gauges experts_during(const Service& service, const JobFigures& figures) {
  std::vector<const JobFigures*> others = running_jobs(service);
  for (const JobFigures& ended : service.supervisor.activity().recent) others.push_back(&ended);
  JobFigures next{.started = Instant::max(),
                  .gauges = service.supervisor.gauges(),
                  .engine_pid = service.supervisor.engine_pid().value_or(figures.engine_pid)};
  for (const JobFigures* other : others) {
    if (other->started >= figures.ended && other->started < next.started) next = *other;
  }
  if (!figures.first_token || next.engine_pid != figures.engine_pid) return {};
  return {.expert_choices = next.gauges.expert_choices - figures.gauges.expert_choices,
          .expert_hits = next.gauges.expert_hits - figures.gauges.expert_hits,
          .expert_fetches = next.gauges.expert_fetches - figures.gauges.expert_fetches};
}

Json request_json(const Service& service, const JobFigures& figures) {
  const wire::Gauges experts = experts_during(service, figures);
  const auto share = [&](uint64_t count) {
    return experts.expert_choices == 0 ? Json()
                                       : Json(static_cast<double>(count) / experts.expert_choices);
  };
  return {{"id", figures.id},
          {"time", unix_seconds(service, figures.arrived)},
          {"duration_s", to_seconds(figures.ended - figures.arrived)},
          {"finish", finish_name(figures)},
          {"prompt_tokens", figures.prompt_tokens},
          {"reused", figures.reused_tokens},
          {"output_tokens", figures.generated},
          {"prompt_ms", to_ms(figures.prompt_time())},
          {"decode_ms", to_ms(figures.decode_time())},
          {"decode_tok_s", figures.decode_tokens_per_s()},
          {"hit_rate", share(experts.expert_hits)},
          {"pcie_share", share(experts.expert_fetches)},
          {"drafts_offered", figures.drafts_tried},
          {"drafts_accepted", figures.drafts_accepted}};
}

Json running_json(const Service& service, const JobFigures& figures) {
  return {{"id", figures.id},
          {"state", figures.first_token ? "generating" : "reading"},
          {"prompt_tokens", figures.prompt_tokens},
          {"prompt_read", figures.tokens_read},
          {"prompt_total", figures.prompt_tokens},
          {"generated", figures.generated},
          {"max_tokens", figures.max_tokens},
          {"elapsed_s", to_seconds(service.runtime.now() - figures.arrived)},
          {"tok_s_mean", figures.decode_tokens_per_s()},
          {"prefill_tok_s_mean", figures.prompt_tokens_per_s()}};
}

// Strata runs one request, so the oldest stands for all; `running` has each.
Json live_json(const Service& service) {
  Json running = Json::array();
  for (const JobFigures* figures : running_jobs(service))
    running.push_back(running_json(service, *figures));
  Json live =
      running.empty() ? Json{{"state", is_loaded(service) ? "idle" : "unloaded"}} : running.front();
  live["queued"] = queue_counts(service).queued;
  live["tok_s"] = tokens_per_second(service);
  live["phase"] = to_string(service.supervisor.progress().stage);
  live["running"] = std::move(running);
  return live;
}

Json totals_json(const supervisor::Activity& activity) {
  Json totals = {
      {"prompt_tokens", activity.prompt_tokens},
      {"reused", activity.reused_tokens},
      {"output_tokens", activity.generated_tokens},
      {"prompt_ms", to_ms(activity.prompt_time)},
      {"decode_ms", to_ms(activity.decode_time)},
      {"drafts_offered", activity.drafts_tried},
      {"drafts_accepted", activity.drafts_accepted},
      {"requests", activity.count(Outcome::completed) + activity.count(Outcome::cancelled) +
                       activity.count(Outcome::failed)}};
  for (const Outcome outcome : kOutcomes) totals[to_string(outcome)] = activity.count(outcome);
  return totals;
}

Json conversation_cache_json(const Service& service) {
  const EngineOptions& options = service.options.engine;
  const supervisor::Activity& activity = service.supervisor.activity();
  const auto& recent = activity.recent;
  const auto has_reused = [](const JobFigures& figures) { return figures.reused_tokens > 0; };
  return {{"enabled", options.conversation_cache_mib > 0},
          {"budget_mib", options.conversation_cache_mib},
          {"slots", options.conversation_cache_slots},
          {"requests", recent.size()},
          {"requests_reused", std::ranges::count_if(recent, has_reused)},
          {"reused_tokens", activity.reused_tokens},
          {"prompt_tokens", activity.prompt_tokens},
          {"last_reused", recent.empty() ? Json() : Json(recent.front().reused_tokens)},
          {"last_prompt", recent.empty() ? Json() : Json(recent.front().prompt_tokens)}};
}

// Strata's names are for bytes.
Json hardware_json(const Service& service) {
  Json json = memory_json(service);
  const uint64_t total_mib = json["ram_total_mib"];
  const wire::Gauges gauges = gauges_now(service);
  const auto of_gpu = [&](uint64_t bytes) {
    return gauges.vram_total_bytes > 0 ? Json(bytes) : Json();
  };
  json.update({{"ram_total", total_mib * kMiB},
               {"ram_used", (total_mib - json["ram_available_mib"].get<uint64_t>()) * kMiB},
               {"gpu_mem_total", of_gpu(gauges.vram_total_bytes)},
               {"gpu_mem_used", of_gpu(gauges.vram_total_bytes - gauges.vram_free_bytes)},
               {"vram", vram_json(service)}});
  return json;
}

Json hardware_static_json(const Service& service) {
  const recorder::Facts& system = service.recorder.header().system;
  const auto fact = [&](const char* name) {
    if (!system.contains(name)) return Json();
    const Result<int64_t> number = parse_integer(system.at(name));
    return number.ok() ? Json(*number) : Json(system.at(name));
  };
  const wire::Ready& engine = service.supervisor.engine();
  // The names of a split's cards are joined with " + ".
  return {{"gpu_name", engine.on_gpu ? Json(engine.device) : Json()},
          {"gpu_count", engine.on_gpu ? 1 + std::ranges::count(engine.device, '+') : 0},
          {"cpu_name", fact("cpu_name")},
          {"cores", fact("cpu_cores")},
          {"threads", fact("cpu_threads")}};
}

// Writes Prometheus's text format. A name that ends in _total is a counter.
struct Exposition {
  std::string text;

  void declare(std::string_view name, std::string_view help) {
    text += fmt::format("# HELP varve_{0} {1}\n# TYPE varve_{0} {2}\n", name, help,
                        name.ends_with("_total") ? "counter" : "gauge");
  }
  void add(std::string_view name, double value, std::string_view help) {
    declare(name, help);
    text += fmt::format("varve_{} {}\n", name, value);
  }
};

void add_gauges(const wire::Gauges& gauges, Exposition& out) {
  if (gauges.vram_total_bytes == 0) return;
  out.add("vram_size_bytes", gauges.vram_total_bytes, "The GPU's memory.");
  out.add("vram_free_bytes", gauges.vram_free_bytes, "VRAM that no program uses.");
  out.add("vram_used_bytes", gauges.vram_used_bytes, "VRAM that the engine has allocated.");
  if (gauges.experts == 0) return;
  out.add("experts_cached", gauges.cached_experts, "Routed experts in VRAM.");
  out.add("expert_choices_total", gauges.expert_choices, "Experts chosen in decode steps.");
  out.add("expert_hits_total", gauges.expert_hits, "Those of them that were in VRAM.");
}

}  // namespace

http::Response get_metrics(Service& service, const http::Request& request) {
  const std::string_view accepted = request.header("accept").value_or("");
  if (request.parameter("format") == "prometheus" ||
      accepted.find("version=0.0.4") != std::string_view::npos) {
    return get_prometheus_metrics(service, request);
  }
  const supervisor::Activity& activity = service.supervisor.activity();
  const supervisor::Health health = service.supervisor.health();
  Json json = {
      {"engine", engine_json(service)},     {"live", live_json(service)},
      {"requests", Json::array()},          {"requests_kept", activity.recent.size()},
      {"totals", totals_json(activity)},    {"incidents", Json::array()},
      {"hardware", hardware_json(service)}, {"time", unix_seconds(service, service.runtime.now())}};
  json["engine"].update({{"status", health.status},
                         {"detail", health.detail},
                         {"model", service.options.server.model_name},
                         {"max_context", service.options.engine.max_context}});
  json["hardware_static"] = hardware_static_json(service);
  json["conversation_cache"] = conversation_cache_json(service);
  json["history"] = {{"tok_s", activity.generating.history(service.runtime.now())},
                     {"prefill_tok_s_mean", activity.reading.history(service.runtime.now())}};
  json["experts"] = experts_json(service);
  for (const JobFigures& figures : activity.recent)
    json["requests"].push_back(request_json(service, figures));
  for (const supervisor::Failure& failure : activity.failures) {
    json["incidents"].push_back(failure_json(service, failure));
  }
  return {.body = to_text(json)};
}

http::Response get_prometheus_metrics(Service& service, const http::Request& /*request*/) {
  const supervisor::Supervisor& supervisor = service.supervisor;
  const supervisor::Activity& activity = supervisor.activity();
  const QueueCounts queue = queue_counts(service);
  Exposition out;
  out.add("serving", supervisor.health().serving ? 1 : 0, "1 if requests can progress.");
  out.add("engine_loaded", is_loaded(service) ? 1 : 0, "1 if an engine is ready.");
  out.add("engine_restarts_total", supervisor.state().restarts, "Engines started after a failure.");
  out.add("engine_progress_units_total", supervisor.progress().units,
          "Layers computed and MiB loaded.");
  out.add("requests_running", queue.running, "Requests that the engine has started.");
  out.add("requests_queued", queue.queued, "Requests that wait for their turn.");
  out.add("request_body_bytes", service.http->body_bytes_held(), "Request bodies in memory.");
  out.declare("requests_total", "Requests that have ended.");
  for (const Outcome outcome : kOutcomes) {
    out.text += fmt::format("varve_requests_total{{outcome=\"{}\"}} {}\n", to_string(outcome),
                            activity.count(outcome));
  }
  out.add("prompt_tokens_total", activity.prompt_tokens, "Prompt tokens read or reused.");
  out.add("reused_tokens_total", activity.reused_tokens, "Prompt tokens reused.");
  out.add("generated_tokens_total", activity.generated_tokens, "Tokens generated.");
  out.add("prompt_seconds_total", to_seconds(activity.prompt_time),
          "Time that ended requests spent on their prompts.");
  out.add("decode_seconds_total", to_seconds(activity.decode_time),
          "Time that ended requests spent generating.");
  out.add("memory_available_bytes", service.runtime.read_memory().available_bytes,
          "RAM that is available to the server.");
  add_gauges(gauges_now(service), out);
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8", .body = std::move(out.text)};
}

}  // namespace varve::api
