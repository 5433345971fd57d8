#include "sim/command/gate_folder.h"

#include <cstdio>

#include "engine/seam/posix/real_runtime.h"
#include "sim/command/files.h"
#include "sim/replay/rerun.h"

namespace varve::sim::gate {
namespace {

// Modelled times differ from the recorded ones, so a client may meet a full or restarting server.
constexpr int64_t kRecordedClientsRetries = 3;

// Outcomes alone count, so that a build in which the incident no longer arises passes too.
Scenario with_outcomes_expected(const replay::Rerun& rerun) {
  Scenario scenario = rerun.nearest().scenario;
  scenario.expect.log.clear();
  // A client that is told so starts afresh, and is answered after all.
  scenario.expect.not_in_log = {"prompt is too long"};
  int64_t turns = 0;
  for (Client& client : scenario.clients) {
    client.retries = kRecordedClientsRetries;
    turns += std::ssize(client.turns);
  }
  // Memory that was gone at the incident stays gone, which may leave no build room to answer.
  if (!rerun.unforced.is_same) scenario.expect.completed = turns;
  return scenario;
}

// In a worker, since it runs this build's server and engine, which may crash or loop.
Result<Scenario> scenario_of(const recorder::Recording& recording) {
  const sim::Job job = [&](uint64_t /*index*/, const Heartbeat& heartbeat) {
    const Result<replay::Rerun> rerun = replay::rerun(recording, {}, heartbeat);
    return rerun.ok() ? to_json(with_outcomes_expected(*rerun))
                      : "it gives no scenario: " + rerun.error().message;
  };
  Result<std::string> output = std::string();
  VARVE_TRY(run_in_workers({}, 1, job, [&](uint64_t /*index*/, const Result<std::string>& got) {
    output = got;
    return true;
  }));
  VARVE_TRY(output);
  if (!output->starts_with('{')) return Error{ErrorCode::invalid_input, *output};
  return parse_scenario(*output);
}

Result<NamedScenario> from_recording(const std::string& path) {
  VARVE_ASSIGN(const recorder::Recording recording, load_recording(path));
  fmt::print(stderr, "making a scenario of {}\n", path);
  Result<Scenario> scenario = scenario_of(recording);
  if (!scenario.ok()) return scenario.error().within(path);
  return NamedScenario{.scenario = *std::move(scenario),
                       .gives_figures = incidents_in(recording).empty(),
                       .gives_probes = false};
}

Result<NamedScenario> from_scenario(const std::string& path) {
  VARVE_ASSIGN(const Scenario scenario, load_scenario(path));
  return NamedScenario{.scenario = scenario, .gives_figures = scenario.faults.empty()};
}

}  // namespace

Result<std::vector<NamedScenario>> read_folder(const std::string& folder,
                                               const std::vector<std::string>& settings) {
  Scenario scratch;  // a bad setting is named before any recording is run
  for (const std::string& setting : settings) VARVE_TRY(set_option(scratch, setting));
  VARVE_ASSIGN(const std::vector<FileInfo> files, make_thread_runtime()->files().list(folder));
  std::vector<NamedScenario> scenarios;
  for (const FileInfo& file : files) {
    const bool is_recording = file.name.ends_with(".gz") || file.name.ends_with(".jsonl");
    if (!is_recording && !file.name.ends_with(".json")) continue;
    const std::string path = folder + "/" + file.name;
    VARVE_ASSIGN(NamedScenario named, is_recording ? from_recording(path) : from_scenario(path));
    named.name = file.name;
    for (const std::string& setting : settings) VARVE_TRY(set_option(named.scenario, setting));
    scenarios.push_back(std::move(named));
  }
  if (!scenarios.empty()) return scenarios;
  return make_error(ErrorCode::invalid_input,
                    "{} has no scenario (.json) and no recording (.jsonl or .gz)", folder);
}

}  // namespace varve::sim::gate
