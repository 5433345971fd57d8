#include "sim/search/timeline.h"

#include <algorithm>

#include "server/recorder/recording_timeline.h"

namespace varve::sim {
namespace {

using timeline::Lane;
using timeline::Plot;
using timeline::Remark;
using Recordings = std::vector<recorder::Recording>;

// A sample follows another as soon as the engine has completed something and one is due.
bool shows_a_standstill(const Sample& sample, Duration end) {
  return sample.progress->stage != wire::Stage::idle && end - sample.when > 1s + end / 250;
}

// The engine, then each stream: the GPUs' and the CPU pool's.
std::vector<Lane> machine_lanes(const Run& run) {
  std::vector<Lane> lanes = {{"engine"}};
  for (size_t i = 0; i < run.samples.size(); ++i) {
    const Sample& sample = run.samples[i];
    const Duration end = i + 1 < run.samples.size() ? run.samples[i + 1].when : run.virtual_time;
    if (!sample.progress) continue;
    const bool stalled = shows_a_standstill(sample, end);
    const std::string kind(stalled ? "stalled" : to_string(sample.progress->stage));
    lanes.front().add({sample.when, end, kind, to_string(*sample.progress)});
    for (std::string_view lines = sample.streams; !lines.empty();) {
      const std::string_view line = lines.substr(0, lines.find('\n'));
      lines.remove_prefix(std::min(line.size() + 1, lines.size()));
      const std::string name(line.substr(0, line.find(": ")));
      auto lane = std::ranges::find(lanes, name, &Lane::name);
      if (lane == lanes.end()) lane = lanes.insert(lane, {name});
      lane->add({sample.when, end, kind, std::string(line.substr(name.size() + 2))});
    }
  }
  return lanes;
}

Lane health_lane(const Recordings& recordings) {
  Lane lane{"health"};
  for (const recorder::Recording& recording : recordings) add_health(recording, kBoot, lane);
  return lane;
}

void add_spans(const History& history, const Attempt& attempt, Lane& lane) {
  const auto request = history.requests.find({attempt.server, attempt.id.value_or(0)});
  Duration first_token = attempt.ended;
  if (request != history.requests.end() && !request->second.token_times.empty()) {
    first_token = std::min(first_token, request->second.token_times.front());
  }
  const Reply& reply = attempt.reply;
  const std::string outcome =
      attempt.completed()
          ? fmt::format("{} prompt tokens, {} reused; {} generated", reply.prompt_tokens,
                        reply.reused_tokens, reply.answer_tokens)
          : reply.error.value_or("no answer");
  const std::string text = fmt::format("{}\n{}", outcome, attempt.client);
  lane.add({attempt.sent, first_token, attempt.completed() ? "waiting" : "failed", text});
  lane.add({first_token, attempt.ended, attempt.completed() ? "decode" : "failed", text});
}

std::vector<Lane> lanes_of(const Run& run, const Recordings& recordings) {
  std::vector<Lane> lanes = machine_lanes(run);
  lanes.push_back(health_lane(recordings));
  std::map<std::string, size_t> lane_of_client;
  for (const Attempt& attempt : run.history.attempts) {
    if (attempt.sent >= run.history.faults_stopped) continue;
    const std::string name = attempt.client.substr(0, attempt.client.find(','));
    const auto [entry, is_new] = lane_of_client.try_emplace(name, lanes.size());
    if (is_new) lanes.push_back({name});
    add_spans(run.history, attempt, lanes[entry->second]);
  }
  return lanes;
}

std::vector<Plot> plots_of(const Run& run, const Recordings& recordings) {
  std::vector<timeline::Point> answers;
  for (const auto& [key, request] : run.history.requests) {
    for (const Duration time : request.token_times) answers.push_back({time, 1});
  }
  std::vector<timeline::Point> prompts;
  for (const recorder::Recording& recording : recordings) {
    std::ranges::copy(timeline::prompt_tokens_in(recording, kBoot), std::back_inserter(prompts));
  }
  std::vector<Plot> plots = {
      timeline::rate_plot("answer tokens a second", answers, run.virtual_time),
      timeline::rate_plot("prompt tokens a second", prompts, run.virtual_time)};
  for (const auto& [name, bytes] : {std::pair("device memory, MiB", &Sample::device_bytes),
                                    std::pair("others' VRAM, MiB", &Sample::others_vram_bytes),
                                    std::pair("RAM in use, MiB", &Sample::ram_bytes),
                                    std::pair("others' RAM, MiB", &Sample::others_ram_bytes)}) {
    Plot plot{name};
    for (const Sample& sample : run.samples) {
      plot.add(sample.when, static_cast<double>(sample.*bytes) / kMiB);
    }
    if (std::ranges::any_of(plot.points, &timeline::Point::value)) plots.push_back(std::move(plot));
  }
  return plots;
}

std::vector<Remark> marks_of(const Run& run) {
  std::vector<Remark> marks;
  for (const Firing& firing : run.history.firings) {
    const faults::Fault& fault = run.history.scenario.faults[firing.fault];
    marks.push_back(
        {firing.when, fmt::format("fault {}{}{}. {}", faults::info(fault.kind).name,
                                  firing.place.empty() ? "" : " at ", firing.place, fault.note)});
  }
  for (const LogLine& line : run.history.log) {
    if (line.level != LogLevel::info) marks.push_back({line.when, line.text});
  }
  for (const Violation& violation : run.violations) {
    marks.push_back({violation.when, fmt::format("[{}] {}", violation.checker, violation.detail)});
  }
  return timeline::group_repeats(std::move(marks));
}

std::string description_of(const Scenario& scenario) {
  const Result<Profile> profile = profile_of(scenario);
  const auto caveat = profile.ok() ? caveat_of(*profile) : std::nullopt;
  if (!caveat) return scenario.description;
  return fmt::format("{}{}{}", scenario.description, scenario.description.empty() ? "" : " ",
                     *caveat);
}

}  // namespace

timeline::Timeline timeline_of(const Run& run, uint64_t seed) {
  Recordings recordings;
  for (const std::string& bytes : run.recordings) {
    if (auto read = recorder::read_recording(bytes); read.ok())
      recordings.push_back(*std::move(read));
  }
  std::vector<Remark> log;
  log.reserve(run.history.log.size());
  for (const LogLine& line : run.history.log) {
    log.push_back({line.when, line.process + ": " + line.text});
  }
  return {.title = fmt::format("Seed {} on {}: {}", seed, run.history.scenario.profile,
                               run.violations.empty() ? "pass" : "fail"),
          .description = description_of(run.history.scenario),
          .end = run.virtual_time,
          .lanes = lanes_of(run, recordings),
          .plots = plots_of(run, recordings),
          .marks = marks_of(run),
          .log = std::move(log)};
}

}  // namespace varve::sim
