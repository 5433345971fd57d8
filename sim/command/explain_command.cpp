// `varve explain`: why a scenario, or the rerun of a recording, has its incident.
#include <cstdio>

#include "sim/command/commands.h"
#include "sim/command/experiment_flags.h"
#include "sim/command/files.h"
#include "sim/command/recorded_incident.h"
#include "sim/replay/findings.h"
#include "sim/search/explain.h"
#include "sim/search/settings.h"
#include "sim/search/timeline.h"

namespace varve {
namespace {

struct ExplainFlags {
  std::string path;
  int64_t seed = 1;
  int64_t incident = 0;
  std::vector<std::string> settings;
  std::string condition;
  std::string html;
  std::string output;
  bool json = false;
};

// The scenario that reaches a recording's incident, and the condition that says so.
Result<std::pair<sim::Scenario, std::string>> subject_in(const recorder::Recording& recording,
                                                         const ExplainFlags& flags) {
  VARVE_ASSIGN(const auto incident, replay::choose_incident(recording, flags.incident));
  if (!incident) return Error{ErrorCode::invalid_input, "the recording has no incident"};
  VARVE_ASSIGN(const replay::Rerun rerun,
               replay::rerun(recording, {.incident = flags.incident, .fits_machine = true}, {}));
  fmt::print(flags.json ? stderr : stdout, "{}What follows is of that model's run.\n",
             replay::describe_rerun(rerun));
  const std::optional<recorder::Incident>& reached = rerun.nearest().incident;
  const bool has_a_file = reached && reached->kind != recorder::kSilence && reached->ready;
  return std::pair(rerun.nearest().scenario, has_a_file ? "incident=" + reached->kind : "incident");
}

Result<std::pair<sim::Scenario, std::string>> subject_of(const ExplainFlags& flags) {
  const Result<recorder::Recording> recording = sim::load_recording(flags.path);
  if (recording.ok()) return subject_in(*recording, flags);
  VARVE_ASSIGN(sim::Scenario scenario, sim::load_scenario(flags.path));
  return std::pair(std::move(scenario), std::string("incident"));
}

Status save_page(sim::Search& search, const sim::Trial& trial, const sim::Explanation& explanation,
                 const std::string& path) {
  const auto write = [&](const sim::Run& run) {
    timeline::Timeline page = timeline_of(run, trial.seed);
    page.description = to_text(explanation);
    page.marks.push_back({explanation.certain_from, "From here on it was certain."});
    page.marks.push_back({explanation.finding.when, explanation.finding.detail});
    std::ranges::stable_sort(page.marks, {}, &timeline::Remark::time);
    return to_html(page);
  };
  VARVE_ASSIGN(const std::string page, search.describe(trial, write));
  return sim::save(path, page);
}

Result<int> run_explain(const ExplainFlags& flags) {
  VARVE_TRY(sim::check_not_overwritten(flags.path, {flags.html, flags.output}));
  VARVE_ASSIGN(auto subject, subject_of(flags));
  sim::Trial trial{std::move(subject.first), static_cast<uint64_t>(flags.seed)};
  for (const std::string& setting : flags.settings)
    VARVE_TRY(apply_setting(trial.scenario, setting));
  sim::Search search(sim::ExperimentFlags().workers());
  // A failed checker comes before an incident, which a scenario may well be meant to have.
  VARVE_ASSIGN(const sim::Report plain, search.run_one(trial));
  const bool breaks_a_rule = !plain.passed() && plain.violations.front().checker != "expectations";
  if (!flags.condition.empty() || !breaks_a_rule || subject.second != "incident") {
    VARVE_ASSIGN(sim::Condition condition,
                 sim::parse_condition(flags.condition.empty() ? subject.second : flags.condition));
    search.fail_if(std::move(condition));
  }
  VARVE_ASSIGN(const std::optional<sim::Explanation> explanation, explain(search, trial));
  if (!explanation) {
    fmt::print(stderr, "There is nothing to explain: it does not happen under seed {}.\n",
               trial.seed);
    return kExitCheckFailed;
  }
  fmt::print("{}", flags.json ? to_json(*explanation) + "\n" : to_text(*explanation));
  std::fflush(stdout);
  if (!flags.output.empty()) VARVE_TRY(sim::save(flags.output, to_json(explanation->needed)));
  if (!flags.html.empty()) VARVE_TRY(save_page(search, trial, *explanation, flags.html));
  return kExitOk;
}

}  // namespace

int explain_command(const Arguments& arguments) {
  ExplainFlags flags;
  CommandLine line("explain",
                   "Says which faults, clients and options an incident needs, from when it was "
                   "certain, and who waited for what");
  line.value("FILE", flags.path, "A scenario or a recording", CommandLine::Presence::required);
  line.value("--seed", flags.seed, "The seed to run; the default is 1");
  line.value("--incident", flags.incident,
             "Which of a recording's, from 1; the default is the last");
  line.values("--set", flags.settings, "KEY=VALUE, as for 'varve sim'");
  line.value("--fail-if", flags.condition, "What to explain, as for 'varve sim'");
  line.value("-o,--output", flags.output, "Writes a scenario with only what is needed");
  line.value("--html", flags.html, "Writes the explanation and the run's timeline as one page");
  line.flag("--json", flags.json, "Prints one JSON object");
  if (const std::optional<int> status = line.parse(arguments)) return *status;
  const Result<int> status = run_explain(flags);
  return status.ok() ? *status : report_failure(status.error());
}

}  // namespace varve
