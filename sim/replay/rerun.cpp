#include "sim/replay/rerun.h"

#include <algorithm>
#include <tuple>

#include "sim/checkers/figures.h"
#include "sim/replay/forcing.h"
#include "sim/run/simulation.h"

namespace varve::replay {
namespace {

using recorder::Incident;

// The catalogue has one fault for all the signals of a crash.
auto symptom_of(const Incident& incident) {
  const int signal = incident.status.value_or(ExitStatus()).signal;
  const bool has_spoken = incident.kind == "fatal" && incident.last_word;
  return std::tuple(incident.kind, incident.place.stage, signal != 0, signal == sim::kSigKill,
                    has_spoken ? incident.last_word->code : ErrorCode::internal);
}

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

// The simulated server's own recording says what it took for an incident.
Pass pass_of(const sim::Run& run, const std::optional<Incident>& recorded) {
  Pass pass{run.history.scenario};
  add_figures(run.history, pass);
  if (!run.violations.empty()) {
    pass.violation = fmt::format("[{}] {}", run.violations[0].checker, run.violations[0].detail);
  }
  for (const std::string& bytes : run.recordings) {
    const Result<recorder::Recording> recording = recorder::read_recording(bytes);
    if (!recording.ok()) continue;
    for (const Incident& incident : incidents_in(*recording)) {
      const bool is_same = recorded && symptom_of(incident) == symptom_of(*recorded);
      if (!pass.incident || (is_same && !pass.is_same)) pass.incident = incident;
      pass.is_same = pass.is_same || is_same;
    }
  }
  // So that the scenario passes only while it reaches the incident.
  if (pass.is_same && pass.incident->status) {
    const ExitStatus status = *pass.incident->status;
    const std::string failure = fmt::format(
        "engine_failed {}={} stage={}", status.signal == 0 ? "exit_code" : "signal",
        status.signal == 0 ? status.code : status.signal, to_string(pass.incident->place.stage));
    if (run.history.happened(failure)) pass.scenario.expect.events = {failure};
  }
  return pass;
}

}  // namespace

std::optional<bool> Rerun::helps() const {
  if (!changed || !unforced.is_same) return std::nullopt;
  return !changed->incident && changed->violation.empty();
}

Result<Rerun> rerun(const recorder::Recording& recording, const std::vector<std::string>& settings,
                    const std::function<void()>& heartbeat) {
  Rerun result;
  if (const auto incidents = incidents_in(recording); !incidents.empty()) {
    result.recorded = incidents.back();
  }
  const Incident the_end{.time = recording.end + 1ns,
                         .launched = recording.start,
                         .ready = recording.start,
                         .last_news = recording.end};
  sim::Models models;
  VARVE_ASSIGN(const Plan plan, plan_rerun(recording, result.recorded.value_or(the_end), models));
  result.notes = plan.notes;
  const auto simulate = [&](const sim::Scenario& scenario) {
    return sim::simulate(scenario, kRerunSeed, models, {.heartbeat = heartbeat});
  };

  VARVE_ASSIGN(const sim::Run unforced, simulate(plan.scenario));
  result.unforced = pass_of(unforced, result.recorded);
  if (result.recorded && !result.unforced.is_same) {
    for (const sim::Scenario& scenario : ways_to_force(*result.recorded, plan, unforced.history)) {
      VARVE_ASSIGN(const sim::Run run, simulate(scenario));
      if (Pass pass = pass_of(run, result.recorded); pass.is_same) {
        result.forced = std::move(pass);
        break;
      }
    }
  }
  if (settings.empty()) return result;
  sim::Scenario scenario = plan.scenario;
  for (const std::string& setting : settings) VARVE_TRY(sim::set_option(scenario, setting));
  VARVE_ASSIGN(const sim::Run changed, simulate(scenario));
  Pass& pass = result.changed.emplace(pass_of(changed, result.recorded));
  // Turning the work away averts any incident.
  const int64_t refused = sim::figures_of(changed.history).rejected;
  if (refused > 0 && !pass.incident && pass.violation.empty()) {
    pass.violation = fmt::format("[requests] {} that had been accepted are now refused", refused);
  }
  return result;
}

}  // namespace varve::replay
