#include "sim/command/commands.h"

#include <cstdio>

#include "server/recorder/recording_timeline.h"
#include "server/recorder/replay.h"
#include "sim/command/experiment_flags.h"
#include "sim/command/files.h"
#include "sim/command/recorded_incident.h"
#include "sim/replay/findings.h"
#include "sim/search/settings.h"

namespace varve {
namespace {

using recorder::Recording;

struct ReplayFlags {
  std::string path;
  std::vector<std::string> settings;
  std::string trace;
  std::string scenario;
  bool shrink = false;
  bool decisions_only = false;
  int64_t incident = 0;
  std::string symbols;
  sim::ExperimentFlags study;
};

Status save_timelines(const ReplayFlags& flags, const Recording& recording) {
  const bool wants_page = !flags.study.html.empty() && !flags.study.is_asked_for();
  if (!wants_page && flags.trace.empty()) return {};
  const timeline::Timeline timeline = timeline::timeline_of(recording);
  if (wants_page) VARVE_TRY(sim::save(flags.study.html, to_html(timeline)));
  return flags.trace.empty() ? Status() : sim::save(flags.trace, to_trace(timeline));
}

Status save_scenario(const ReplayFlags& flags, const replay::Rerun& rerun) {
  sim::Trial trial{rerun.nearest().scenario, replay::kRerunSeed};
  if (flags.shrink && trial.scenario.expect.events.empty()) {
    fmt::print(stderr, "no engine ends in the scenario, so there is nothing to shrink it to\n");
  } else if (flags.shrink) {
    sim::Search search(flags.study.workers());
    VARVE_ASSIGN(trial, shrink_while(search, std::move(trial), &sim::Report::passed));
  }
  VARVE_TRY(sim::save(flags.scenario, to_json(trial.scenario)));
  fmt::print(flags.study.json ? stderr : stdout, "To run it: varve sim {} --seed {} --log\n",
             flags.scenario, trial.seed);
  return {};
}

// Under the best cause if it is shown, and else under each that comes as near.
Result<std::vector<sim::Hypothesis>> hypotheses_of(const replay::Rerun& rerun,
                                                   const std::vector<std::string>& settings) {
  std::vector<sim::Hypothesis> hypotheses;
  for (const replay::Cause& cause : rerun.causes) {
    if (!cause.pass.is_same || cause.distance > rerun.causes.front().distance + 0.2) continue;
    hypotheses.push_back(
        {name_of(cause) + (cause.is_recorded ? ", as recorded" : ", which is assumed"),
         cause.pass.scenario});
    if (cause.is_recorded) break;
  }
  if (hypotheses.empty()) hypotheses.push_back({"only what was recorded", rerun.unforced.scenario});
  for (sim::Hypothesis& hypothesis : hypotheses) {
    for (const std::string& setting : settings)
      VARVE_TRY(apply_setting(hypothesis.scenario, setting));
  }
  return hypotheses;
}

Result<int> examine(const ReplayFlags& flags, const Recording& recording,
                    const sim::Heartbeat& heartbeat) {
  const sim::ExperimentFlags& study = flags.study;
  std::string told;
  const auto tell = [&](const std::string& text) {
    told += text;
    if (!study.json) fmt::print("{}", text);
    std::fflush(stdout);
  };
  std::vector<std::string> options;
  std::ranges::copy_if(flags.settings, std::back_inserter(options), sim::names_an_option);
  VARVE_ASSIGN(const auto policy, changed_policy(recording, options));
  VARVE_ASSIGN(const auto incident, replay::choose_incident(recording, flags.incident));
  tell(replay::describe_recording(recording, incident));
  const auto decide = [&, events = 0](schedule::Scheduler& scheduler, const auto& event) mutable {
    if (++events % 4096 == 0) heartbeat();
    return scheduler.handle(event);
  };
  replay::Findings findings{recorder::replay(recording, policy),
                            journal::replay(recording.engine_lines, recording.start, decide),
                            incident};
  tell(describe_decisions(findings));

  const bool needs_a_rerun = !flags.scenario.empty() || study.is_asked_for();
  if ((incident || !flags.settings.empty() || needs_a_rerun) && !flags.decisions_only) {
    findings.rerun = replay::rerun(
        recording, {flags.incident, flags.settings, /*fits_machine=*/true}, heartbeat);
    if (needs_a_rerun || !flags.settings.empty()) VARVE_TRY(*findings.rerun);
    tell(describe_rerun(*findings.rerun));
  }
  if (study.json && !study.is_asked_for()) fmt::print("{}\n", to_json(recording, findings));
  if (!flags.scenario.empty()) VARVE_TRY(save_scenario(flags, **findings.rerun));
  if (study.is_asked_for()) {
    VARVE_ASSIGN(const auto hypotheses, hypotheses_of(**findings.rerun, flags.settings));
    VARVE_TRY(study.run(hypotheses, told));
  }
  return findings.diverges() ? kExitCheckFailed : kExitOk;
}

// In a worker, since events that crashed the scheduler do so again, and so may edited ones.
Result<int> run_replay(const ReplayFlags& flags) {
  VARVE_TRY(
      sim::check_not_overwritten(flags.path, {flags.study.html, flags.trace, flags.scenario}));
  if (flags.scenario.empty() ? flags.shrink : flags.decisions_only) {
    return Error{ErrorCode::invalid_input, "--shrink needs -o, and --decisions-only rules -o out"};
  }
  if (flags.study.is_asked_for() ? flags.decisions_only : flags.study.seeds.has_value()) {
    return Error{ErrorCode::invalid_input,
                 "--seeds needs --vary or --threshold, and --decisions-only rules those out"};
  }
  VARVE_ASSIGN(Recording recording, sim::load_recording(flags.path));
  VARVE_TRY(sim::name_stacks(recording, flags.symbols));
  VARVE_TRY(save_timelines(flags, recording));
  const sim::Job job = [&](uint64_t /*index*/, const sim::Heartbeat& heartbeat) {
    const Result<int> status = examine(flags, recording, heartbeat);
    const int code = status.ok() ? *status : report_failure(status.error());
    std::fflush(stdout);
    return std::to_string(code);
  };
  Result<int> status = kExitOk;
  const sim::JobDone done = [&](uint64_t /*index*/, const Result<std::string>& output) {
    status = output.ok() ? Result<int>(std::stoi(*output))
                         : Error{ErrorCode::invalid_input,
                                 "the recording's events contradict each other, or crash this "
                                 "build: " +
                                     output.error().message};
    return true;
  };
  VARVE_TRY(sim::run_in_workers({.captures_stderr = false}, 1, job, done));
  return status;
}

}  // namespace

int replay_command(const Arguments& arguments) {
  ReplayFlags flags;
  CommandLine line("replay",
                   "Makes a recording's decisions again and names the first that differs; then "
                   "runs server and engine in shape mode up to an incident, and ranks its causes");
  line.value("RECORDING", flags.path, "An incident file or a flight recording",
             CommandLine::Presence::required);
  line.values("--set", flags.settings,
              "KEY=VALUE: would this option of 'varve serve' have helped?");
  line.value("--incident", flags.incident, "Which one to examine, from 1; the default is the last");
  flags.study.add_to(line);
  line.value("--symbols", flags.symbols, "The recorded build of varve, to name its stacks' frames");
  line.value("-o,--output", flags.scenario, "Writes the run in shape mode as a scenario");
  line.flag("--shrink", flags.shrink, "Cuts that scenario down to what the incident needs");
  line.value("--html", flags.study.html,
             "Writes the recording's timeline, or the experiment, as one page");
  line.value("--trace", flags.trace, "Writes the same as a Chrome trace, for Perfetto");
  line.flag("--decisions-only", flags.decisions_only, "Leaves out the run in shape mode");
  line.flag("--json", flags.study.json, "Prints one JSON object");
  if (const std::optional<int> status = line.parse(arguments)) return *status;
  const Result<int> status = run_replay(flags);
  return status.ok() ? *status : report_failure(status.error());
}

}  // namespace varve
