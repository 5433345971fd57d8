#include "sim/gate/results.h"

namespace varve::sim::gate {
namespace {

std::map<std::string_view, double> measure(Part part, const Figures& figures) {
  if (part == Part::recovery && figures.longest_recovery > 0s) {
    return {{"recovery_s", to_seconds(figures.longest_recovery)}};
  }
  if (part != Part::figures) return {};
  const auto ratio = [](auto a, auto b) { return b > 0 ? 1.0 * a / b : 0.0; };
  return {{"first_token_s", ratio(to_seconds(figures.before_first_tokens), figures.first_tokens)},
          {"tok_s", ratio(figures.later_tokens, to_seconds(figures.between_tokens))},
          {"reuse", ratio(figures.reused_tokens, figures.prompt_tokens)},
          {"peak_vram_mib", ratio(figures.usage.vram, kMiB)},
          {"peak_ram_mib", ratio(figures.usage.ram, kMiB)}};
}

template <class Lists>
void append_each(Lists& lists, const Lists& more) {
  for (const auto& [key, list] : more)
    lists[key].insert(lists[key].end(), list.begin(), list.end());
}

}  // namespace

void Results::add(const PlannedRun& job, const Report& report) {
  const std::string part(to_string(job.part));
  ++runs[part];
  if (job.is_repeated) digests[job.name].push_back(report.digest);
  if (job.gives_probes) probes.insert(report.probes.begin(), report.probes.end());
  for (const auto& [figure, value] : measure(job.part, report.figures)) {
    figures[fmt::format("{}: {}", job.name, figure)].push_back(value);
  }
  if (job.part > Part::recovery && report.passed()) return;
  cases.push_back({.part = part,
                   .name = job.part == Part::figures || job.part == Part::recovery
                               ? fmt::format("{} {}", job.name, report.seed)
                               : job.name,
                   .failure = report.passed() ? "" : to_text(report),
                   .wall_s = to_seconds(report.wall_time)});
}

Status Results::merge(const Results& other) {
  if (other.plan != plan || other.shards != shards) {
    return make_error(ErrorCode::invalid_input,
                      "it is of another gate: {} in {} shards, where the first has {} in {}",
                      other.plan, other.shards, plan, shards);
  }
  for (const uint64_t shard : other.shards_in) {
    if (!shards_in.insert(shard).second) {
      return make_error(ErrorCode::invalid_input, "shard {}/{} is given twice", shard, shards);
    }
  }
  for (const auto& [part, count] : other.runs) runs[part] += count;
  cases.insert(cases.end(), other.cases.begin(), other.cases.end());
  probes.insert(other.probes.begin(), other.probes.end());
  append_each(digests, other.digests);
  append_each(figures, other.figures);
  return {};
}

}  // namespace varve::sim::gate
