#include "sim/gate/results.h"

namespace varve::sim::gate {
namespace {

NamedFigures measure(const PlannedRun& job, const Figures& figures) {
  NamedFigures named;
  const bool has_faults = job.series != job.name;
  for (const auto& [figure, value] : figures.named) {
    if (figure == "ready_s" && job.part == Part::recovery) continue;
    if (figure == "recovery_s" && (value == 0 || !has_faults)) continue;
    const bool is_the_recovery = figure == "recovery_s" && job.series.ends_with(kWithACrash);
    named[fmt::format("{}: {}", is_the_recovery ? job.name : job.series, figure)] = value;
  }
  // One client's loss can hide behind another's gain, or behind its longer prompts.
  for (size_t client = 0; !has_faults && client < figures.by_client.size(); ++client) {
    for (const auto& [figure, value] : figures.by_client[client]) {
      named[fmt::format("{}: clients[{}]: {}", job.series, client, figure)] = value;
    }
  }
  return named;
}

template <class Lists>
void append_each(Lists& lists, const Lists& more) {
  for (const auto& [key, list] : more)
    lists[key].insert(lists[key].end(), list.begin(), list.end());
}

}  // namespace

void Results::add(uint64_t place_in_plan, const PlannedRun& job, const Report& report) {
  const std::string part(to_string(job.part));
  ++runs[part];
  if (job.is_repeated) digests[job.name].push_back(report.digest);
  if (job.gives_probes) probes.insert(report.probes.begin(), report.probes.end());
  if (!job.series.empty()) {
    if (job.trial.scenario.model.size == ModelSize::tiny) tiny.insert(job.name);
    for (const auto& [name, value] : measure(job, report.figures)) figures[name].push_back(value);
  }
  if (job.part > Part::recovery && report.passed()) return;
  const bool is_one_of_several =
      job.part == Part::figures || job.part == Part::recovery || job.part == Part::faults;
  const std::string& name = job.series.empty() ? job.name : job.series;
  cases.push_back({.part = part,
                   .name = is_one_of_several ? fmt::format("{} {}", name, report.seed) : job.name,
                   .failure = report.passed() ? "" : to_text(report),
                   .wall_s = to_seconds(report.wall_time),
                   .scenario = job.part <= Part::recovery ? job.name : "",
                   .place_in_plan = place_in_plan});
}

Status Results::merge(const Results& other) {
  if (other.plan != plan || other.shards != shards) {
    return make_error(ErrorCode::invalid_input,
                      "it is of another gate: {} in {} shards, where the first has {} in {}",
                      other.plan, other.shards, plan, shards);
  }
  if (other.cost_model != cost_model) {
    return make_error(ErrorCode::invalid_input, "it is of the cost model {}, and the first of {}",
                      other.cost_model, cost_model);
  }
  for (const uint64_t shard : other.shards_in) {
    if (!shards_in.insert(shard).second) {
      return make_error(ErrorCode::invalid_input, "shard {}/{} is given twice", shard, shards);
    }
  }
  for (const auto& [part, count] : other.runs) runs[part] += count;
  cases.insert(cases.end(), other.cases.begin(), other.cases.end());
  probes.insert(other.probes.begin(), other.probes.end());
  tiny.insert(other.tiny.begin(), other.tiny.end());
  append_each(digests, other.digests);
  append_each(figures, other.figures);
  return {};
}

}  // namespace varve::sim::gate
