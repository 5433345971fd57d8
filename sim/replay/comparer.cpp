#include "sim/replay/comparer.h"

#include <algorithm>

namespace varve::replay {
namespace {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

void add_figures(const sim::History& history, Pass& pass) {
  std::vector<double> waits;
  std::vector<double> rates;
  for (const auto& [key, request] : history.requests) {
    const std::vector<Duration>& times = request.token_times;
    if (times.size() < 2 || request.submitted >= history.faults_stopped) continue;
    waits.push_back(to_seconds(times.front() - request.submitted));
    rates.push_back(static_cast<double>(times.size() - 1) /
                    to_seconds(times.back() - times.front() + 1ns));
  }
  pass.first_token_s = median(std::move(waits));
  pass.answer_tok_s = median(std::move(rates));
}

}  // namespace

Comparer::Comparer(const recorder::Recording& recording,
                   const std::optional<recorder::Incident>& incident, sim::Models& models,
                   const std::function<void()>& heartbeat)
    : recording_(recording), models_(models), hooks_{.heartbeat = heartbeat} {
  if (incident) symptom_ = {*incident, evidence_of(recording, *incident)};
}

Result<const sim::Run*> Comparer::run(const sim::Scenario& scenario) {
  const std::string key = to_json(scenario);
  if (!runs_.contains(key)) {
    VARVE_ASSIGN(sim::Run run, sim::simulate(scenario, kRerunSeed, models_, hooks_));
    runs_.emplace(key, std::move(run));
  }
  return &runs_.at(key);
}

// The simulated server's own recording says what it took for an incident.
Result<Pass> Comparer::pass(const sim::Scenario& scenario) {
  VARVE_ASSIGN(const sim::Run* const done, run(scenario));
  const sim::History& history = done->history;
  Pass pass{.scenario = scenario, .distance = kNoSuchIncident};
  add_figures(history, pass);
  if (!done->violations.empty()) {
    const sim::Violation& first = done->violations.front();
    pass.violation = fmt::format("[{}] {}", first.checker, first.detail);
  }
  for (const std::string& bytes : done->recordings) {
    const Result<recorder::Recording> simulated = recorder::read_recording(bytes);
    if (!simulated.ok()) continue;
    for (const recorder::Incident& incident : incidents_in(*simulated)) {
      const bool is_same = symptom_ && is_same_incident(symptom_->incident, incident);
      const double distance =
          symptom_ ? symptom_distance(*symptom_, {incident, evidence_of(*simulated, incident)}) : 0;
      if (pass.incident &&
          std::pair(!is_same, distance) >= std::pair(!pass.is_same, pass.distance)) {
        continue;
      }
      pass.incident = incident;
      pass.is_same = is_same;
      pass.distance = distance;
    }
    if (symptom_ && !pace.slowed.empty()) compare_slowdown(history, *simulated, pass);
  }
  pass.distance += compare_pace(pace.healthy, history).distance();
  // So that the scenario passes only while it reaches the incident.
  if (pass.is_same && pass.incident && pass.incident->status) {
    const ExitStatus status = *pass.incident->status;
    const std::string failure = fmt::format(
        "engine_failed {}={} stage={}", status.signal == 0 ? "exit_code" : "signal",
        status.signal == 0 ? status.code : status.signal, to_string(pass.incident->place.stage));
    if (history.happened(failure)) pass.scenario.expect.events = {failure};
  }
  return pass;
}

void Comparer::compare_slowdown(const sim::History& history, const recorder::Recording& simulated,
                                Pass& pass) const {
  const PaceComparison slowed = compare_pace(pace.slowed, history);
  // Whether the server calls it an incident depends on where its windows of time happen to fall.
  if (symptom_->incident.kind == recorder::kSlowdown) {
    pass.is_same = pass.is_same || slowed.distance() < 1;
    pass.distance = pass.is_same ? 0 : 4;
  }
  pass.distance += slowed.distance();
  const Stretch& last = pace.slowed.back();
  const std::optional<Period> from = period_in(history, pace.slowed.front());
  if (!from) return;
  const Duration to = period_in(history, last).value_or(*from).to;
  pass.distance +=
      whereabouts_distance(whereabouts_in(recording_, pace.slowed.front().start,
                                          last.start + from_seconds(last.seconds)),
                           whereabouts_in(simulated, sim::kBoot + from->from, sim::kBoot + to));
}

}  // namespace varve::replay
