#include "sim/search/condition.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/protocol/values.h"

namespace varve::sim {
namespace {

constexpr auto kIncidentKinds = std::to_array<std::string_view>(
    {"exit", "fatal", "stall", "crawl", "protocol", "launch", "undead", "slowdown"});

Violation holds(std::string detail, Duration when) {
  return {std::string(kConditionChecker), std::move(detail), when};
}

std::optional<double> figure_in(const Report& report, std::string field) {
  std::ranges::replace(field, '.', '/');
  const nlohmann::json figures = nlohmann::json::parse(to_json(report)).flatten();
  const auto found = figures.find("/" + field);
  if (found == figures.end() || !found->is_number()) return std::nullopt;
  return found->get<double>();
}

Result<Condition> incident_condition(const std::string& kind) {
  if (!kind.empty() && std::ranges::count(kIncidentKinds, kind) == 0) {
    return make_error(ErrorCode::invalid_input, "an incident's kind is one of {}",
                      fmt::join(kIncidentKinds, ", "));
  }
  return Condition([kind](const Run& run, const Report& /*report*/) -> std::optional<Violation> {
    const std::optional<SavedIncident> incident = first_incident(run, kind);
    if (!incident) return std::nullopt;
    return holds("there is an incident: " + incident->kind, incident->when);
  });
}

Condition log_condition(const std::string& words) {
  return [words](const Run& run, const Report& /*report*/) -> std::optional<Violation> {
    for (const LogLine& line : run.history.log) {
      if (line.event == words || line.text.find(words) != std::string::npos)
        return holds(line.text, line.when);
    }
    return std::nullopt;
  };
}

Result<Condition> figure_condition(const std::string& field, bool is_above, std::string_view text) {
  VARVE_ASSIGN(const double limit, parse_number(text));
  if (!figure_in({}, field) || field == "wall_s") {
    return make_error(ErrorCode::invalid_input,
                      "'{}' is none of the simulated figures that --json prints", field);
  }
  return Condition([=](const Run& run, const Report& report) -> std::optional<Violation> {
    const double figure = figure_in(report, field).value_or(limit);
    if (is_above ? figure <= limit : figure >= limit) return std::nullopt;
    return holds(fmt::format("{} is {:g}", field, figure), run.virtual_time);
  });
}

}  // namespace

Result<Condition> parse_condition(std::string_view text) {
  const size_t sign = std::min(text.find_first_of("=<>"), text.size());
  std::string subject(text.substr(0, sign));
  std::erase(subject, ' ');
  const std::string rest(text.substr(std::min(sign + 1, text.size())));
  if (sign < text.size() && text[sign] != '=')
    return figure_condition(subject, text[sign] == '>', rest);
  if (subject == "incident") return incident_condition(rest);
  if (subject == "log" && !rest.empty()) return log_condition(rest);
  return Error{ErrorCode::invalid_input,
               "a condition is incident, incident=KIND, log=TEXT, FIELD>N or FIELD<N"};
}

std::optional<SavedIncident> first_incident(const Run& run, std::string_view kind) {
  std::optional<SavedIncident> first;
  for (const SavedIncident& incident : run.incidents) {
    if (!kind.empty() && incident.kind != kind) continue;
    if (!first || incident.when < first->when) first = incident;
  }
  if (first || !kind.empty()) return first;
  // A full disk, or a failure that ends the server, leaves no file.
  for (const EngineLife& engine : run.history.engines) {
    if (run.history.failed(engine)) return SavedIncident{"failure", engine.died};
  }
  return std::nullopt;
}

}  // namespace varve::sim
