#include "sim/command/commands.h"

#include <cstdio>

#include "engine/seam/posix/file_system.h"
#include "engine/seam/posix/real_runtime.h"
#include "server/recorder/recording_timeline.h"
#include "server/recorder/replay.h"
#include "sim/command/files.h"
#include "sim/replay/findings.h"
#include "sim/search/search.h"

namespace varve {
namespace {

using recorder::Recording;

struct ReplayFlags {
  std::string path;
  std::vector<std::string> settings;
  std::string html;
  std::string trace;
  std::string scenario;
  bool shrink = false;
  bool decisions_only = false;
  bool json = false;
};

Status save_timelines(const ReplayFlags& flags, const Recording& recording) {
  if (flags.html.empty() && flags.trace.empty()) return {};
  const timeline::Timeline timeline = timeline::timeline_of(recording);
  if (!flags.html.empty()) VARVE_TRY(sim::save(flags.html, to_html(timeline)));
  return flags.trace.empty() ? Status() : sim::save(flags.trace, to_trace(timeline));
}

Status save_scenario(const ReplayFlags& flags, const replay::Rerun& rerun) {
  sim::Trial trial{rerun.nearest().scenario, replay::kRerunSeed};
  if (flags.shrink && trial.scenario.expect.events.empty()) {
    fmt::print(stderr, "no engine ends in the scenario, so there is nothing to shrink it to\n");
  } else if (flags.shrink) {
    sim::Search search({.count = processor_count()});
    VARVE_ASSIGN(trial, shrink_while(search, std::move(trial), &sim::Report::passed));
  }
  VARVE_TRY(sim::save(flags.scenario, to_json(trial.scenario)));
  fmt::print(flags.json ? stderr : stdout, "To run it: varve sim {} --seed {} --log\n",
             flags.scenario, trial.seed);
  return {};
}

Result<int> examine(const ReplayFlags& flags, const Recording& recording,
                    const sim::Heartbeat& heartbeat) {
  const auto tell = [&](const std::string& text) {
    if (!flags.json) fmt::print("{}", text);
    std::fflush(stdout);
  };
  VARVE_ASSIGN(const auto policy, changed_policy(recording, flags.settings));
  tell(replay::describe_recording(recording));
  const auto decide = [&, events = 0](schedule::Scheduler& scheduler, const auto& event) mutable {
    if (++events % 4096 == 0) heartbeat();
    return scheduler.handle(event);
  };
  replay::Findings findings{recorder::replay(recording, policy),
                            journal::replay(recording.engine_lines, recording.start, decide)};
  tell(describe_decisions(findings));

  const bool has_a_question =
      !incidents_in(recording).empty() || !flags.settings.empty() || !flags.scenario.empty();
  if (has_a_question && !flags.decisions_only) {
    findings.rerun = replay::rerun(recording, flags.settings, heartbeat);
    tell(describe_rerun(*findings.rerun));
  }
  if (flags.json) fmt::print("{}\n", to_json(recording, findings));
  if (!flags.scenario.empty()) {
    VARVE_TRY(*findings.rerun);
    VARVE_TRY(save_scenario(flags, **findings.rerun));
  }
  return findings.diverges() ? kExitCheckFailed : kExitOk;
}

// In a worker, since events that crashed the scheduler do so again, and so may edited ones.
Result<int> run_replay(const ReplayFlags& flags) {
  for (const std::string* output : {&flags.html, &flags.trace, &flags.scenario}) {
    if (!posix::is_same_file(*output, flags.path)) continue;
    return make_error(ErrorCode::invalid_input, "that would overwrite the recording {}",
                      flags.path);
  }
  if (flags.scenario.empty() ? flags.shrink : flags.decisions_only) {
    return Error{ErrorCode::invalid_input, "--shrink needs -o, and --decisions-only rules -o out"};
  }
  VARVE_ASSIGN(const Recording recording, sim::load_recording(flags.path));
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
                   "runs server and engine in shape mode up to its last incident");
  line.value("RECORDING", flags.path, "An incident file or a flight recording",
             CommandLine::Presence::required);
  line.values("--set", flags.settings,
              "KEY=VALUE: would this option of 'varve serve' have helped?");
  line.value("-o,--output", flags.scenario, "Writes the run in shape mode as a scenario");
  line.flag("--shrink", flags.shrink, "Cuts that scenario down to what the incident needs");
  line.value("--html", flags.html, "Writes the recording's timeline as one page");
  line.value("--trace", flags.trace, "Writes the same as a Chrome trace, for Perfetto");
  line.flag("--decisions-only", flags.decisions_only, "Leaves out the run in shape mode");
  line.flag("--json", flags.json, "Prints one JSON object");
  if (const std::optional<int> status = line.parse(arguments)) return *status;
  const Result<int> status = run_replay(flags);
  return status.ok() ? *status : report_failure(status.error());
}

}  // namespace varve
