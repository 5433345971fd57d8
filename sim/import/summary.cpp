#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "engine/seam/log_text.h"
#include "sim/import/import.h"

namespace varve::importer {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array kOutcomes = {"completed", "cancelled", "rejected", "failed"};
constexpr std::array kSymptoms = {
    "stall", "stuck-gpu", "graph-out-of-memory", "out-of-memory", "device-error", "killed", "crash",
    "exit",  "silence",   "non-finite"};
constexpr size_t kUnparsedShown = 10;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json rates_json(std::vector<double> rates) {
  for (double& rate : rates) rate = std::round(rate * 10) / 10;
  return rates.empty() ? Json() : Json(rates);
}

Json request_json(const Request& request) {
  return {{"prompt_tokens", or_null(request.prompt_tokens)},
          {"reused", or_null(request.reused)},
          {"generated", or_null(request.generated)},
          {"outcome",
           request.outcome ? Json(kOutcomes[static_cast<size_t>(*request.outcome)]) : Json()},
          {"seconds", or_null(request.seconds)},
          {"prompt_tok_s", rates_json(request.prompt_rates)},
          {"decode_tok_s", rates_json(request.decode_rates)}};
}

Json failure_json(const Failure& failure, Json request) {
  return {{"symptom", kSymptoms[static_cast<size_t>(failure.symptom)]},
          {"request", std::move(request)},
          {"exit_code", or_null(failure.exit_code)},
          {"stage", or_null(failure.stage)},
          {"layer", or_null(failure.layer)},
          {"position", or_null(failure.position)}};
}

std::string failure_text(const Failure& failure) {
  std::string text = kSymptoms[static_cast<size_t>(failure.symptom)];
  if (!failure.stage.empty()) text += " in " + failure.stage;
  if (failure.layer) text += fmt::format(", layer {}", *failure.layer);
  if (failure.position) text += fmt::format(", position {}", *failure.position);
  if (failure.exit_code) text += fmt::format(", exit code {}", *failure.exit_code);
  return text;
}

std::string requests_text(const Evidence& evidence) {
  std::array<int64_t, kOutcomes.size() + 1> counts{};
  int64_t prompt_tokens = 0;
  int64_t reused = 0;
  for (const Entry& entry : evidence.entries) {
    if (!entry.request) continue;
    const Request& request = *entry.request;
    ++counts[request.outcome ? static_cast<size_t>(*request.outcome) : kOutcomes.size()];
    prompt_tokens += request.reused ? request.prompt_tokens.value_or(0) : 0;
    reused += request.reused.value_or(0);
  }
  std::string text;
  for (size_t index = 0; index < counts.size(); ++index) {
    if (counts[index] == 0) continue;
    text += fmt::format("{}{} {}", text.empty() ? "Requests: " : ", ", counts[index],
                        index < kOutcomes.size() ? kOutcomes[index] : "with no known end");
  }
  if (reused > 0) text += fmt::format("\nReuse: {} of {} prompt tokens", reused, prompt_tokens);
  return text.empty() ? text : text + "\n";
}

}  // namespace

std::string to_text(const Import& imported) {
  const Evidence& evidence = imported.evidence;
  std::string text = requests_text(evidence);
  for (const Entry& entry : evidence.entries) {
    if (entry.failure)
      text += fmt::format("{}: {}\n", entry.ends_engine() ? "Engine exit" : "Failure",
                          failure_text(*entry.failure));
  }
  for (const std::string& fact : evidence.facts) text += fact + "\n";
  if (!imported.causes.empty())
    text +=
        "Cannot tell the cause from a log. These hypotheses fit, and the scenario has the first:\n";
  for (const Cause& cause : imported.causes) {
    text += fmt::format("  {}{}\n", cause.name(),
                        cause.distance ? fmt::format(" (distance {:.1f})", *cause.distance) : "");
  }
  if (!evidence.notes.empty()) text += "Notes:\n";
  for (const std::string& note : evidence.notes) text += fmt::format("  {}\n", note);
  if (evidence.unparsed_count > 0)
    text += fmt::format("Lines not understood: {}\n", evidence.unparsed_count);
  for (const UnparsedLine& line :
       std::span(evidence.unparsed).first(std::min(evidence.unparsed.size(), kUnparsedShown))) {
    text += fmt::format("  {}:{}: {}\n", escape_for_log(line.file), line.number, line.text);
  }
  return text;
}

std::string to_json(const Import& imported) {
  const Evidence& evidence = imported.evidence;
  Json requests = Json::array();
  Json failures = Json::array();
  for (const Entry& entry : evidence.entries) {
    if (entry.failure)
      failures.push_back(
          failure_json(*entry.failure, entry.request ? Json(requests.size()) : Json()));
    if (entry.request) requests.push_back(request_json(*entry.request));
  }
  Json causes = Json::array();
  for (const Cause& cause : imported.causes) {
    causes.push_back({{"faults", cause.name()}, {"distance", or_null(cause.distance)}});
  }
  Json unparsed = Json::array();
  for (const UnparsedLine& line : evidence.unparsed) {
    unparsed.push_back({{"file", line.file}, {"line", line.number}, {"text", line.text}});
  }
  Json options = Json::object();
  for (const sim::Setting& setting : imported.without_faults.options)
    options[setting.key] = setting.value;
  const Setup& setup = evidence.setup;
  const Json hardware = {{"gpu", or_null(setup.gpu)},
                         {"vram_gb", or_null(setup.vram_gb)},
                         {"ram_gb", or_null(setup.ram_gb)},
                         {"system", or_null(setup.system)}};
  const Json summary = {
      {"requests", requests},
      {"engine_exits", std::ranges::count_if(evidence.entries, &Entry::ends_engine)},
      {"failures", failures},
      {"facts", evidence.facts},
      {"causes", causes},
      {"pack", or_null(setup.pack)},
      {"options", options},
      {"hardware", hardware},
      {"notes", evidence.notes},
      {"unparsed_lines", evidence.unparsed_count},
      {"unparsed", unparsed}};
  return summary.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace varve::importer
