#include "sim/search/timeline.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace varve::sim {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kPage =
#include "timeline_page.inc"
    ;
constexpr int64_t kRateIntervals = 200;

// `kind` chooses the colour.
Json span(Duration start, Duration end, std::string_view kind, std::string_view text) {
  return Json::array({to_seconds(start), to_seconds(end), kind, text});
}

Json lane(std::string_view name, Json spans) {
  return {{"name", name}, {"spans", std::move(spans)}};
}

Json engine_lane(const Run& run) {
  Json spans = Json::array();
  for (size_t i = 0; i < run.samples.size(); ++i) {
    const Sample& sample = run.samples[i];
    const Duration end = i + 1 < run.samples.size() ? run.samples[i + 1].when : run.virtual_time;
    if (!sample.progress) continue;
    spans.push_back(span(sample.when, end, to_string(sample.progress->stage),
                         to_string(*sample.progress) + "\n" + sample.streams));
  }
  return lane("engine", std::move(spans));
}

Json health_lane(const History& history) {
  Json spans = Json::array();
  const std::vector<HealthReading>& readings = history.health;
  for (size_t first = 0, next = 1; next < readings.size(); ++next) {
    const HealthReading& reading = readings[first];
    if (readings[next].status == reading.status && next + 1 < readings.size()) continue;
    const bool loading = reading.status == "loading";
    const char* kind = reading.code == 200 ? "idle" : loading ? "loading" : "failed";
    spans.push_back(span(reading.asked, readings[next].asked, kind, reading.status));
    first = next;
  }
  return lane("/health, as asked", std::move(spans));
}

void add_spans(const History& history, const Attempt& attempt, Json& spans) {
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
  spans.push_back(
      span(attempt.sent, first_token, attempt.completed() ? "waiting" : "failed", text));
  if (first_token == attempt.ended) return;
  spans.push_back(
      span(first_token, attempt.ended, attempt.completed() ? "decode" : "failed", text));
}

Json lanes_of(const Run& run) {
  Json lanes = Json::array({engine_lane(run), health_lane(run.history)});
  std::map<std::string, size_t> lane_of_client;
  for (const Attempt& attempt : run.history.attempts) {
    if (attempt.sent >= run.history.faults_stopped || attempt.ended < attempt.sent) continue;
    const std::string name = attempt.client.substr(0, attempt.client.find(','));
    const auto [entry, is_new] = lane_of_client.try_emplace(name, lanes.size());
    if (is_new) lanes.push_back(lane(name, Json::array()));
    add_spans(run.history, attempt, lanes[entry->second]["spans"]);
  }
  return lanes;
}

Json plots_of(const Run& run) {
  const Duration interval = run.virtual_time / kRateIntervals + 1ns;
  std::vector<double> counts(kRateIntervals + 1);
  for (const auto& [key, request] : run.history.requests) {
    for (const Duration time : request.token_times) ++counts[time / interval];
  }
  Json rate = Json::array();
  for (int64_t i = 0; i < kRateIntervals; ++i) {
    rate.push_back({to_seconds(interval * i), counts[i] / to_seconds(interval)});
  }
  Json device = Json::array();
  Json ram = Json::array();
  for (const Sample& sample : run.samples) {
    device.push_back({to_seconds(sample.when), static_cast<double>(sample.device_bytes) / kMiB});
    ram.push_back({to_seconds(sample.when), static_cast<double>(sample.ram_bytes) / kMiB});
  }
  return Json::array({{{"name", "tokens a second"}, {"points", rate}},
                      {{"name", "device memory, MiB"}, {"points", device}},
                      {{"name", "RAM in use, MiB"}, {"points", ram}}});
}

Json marks_of(const Run& run) {
  std::multimap<Duration, std::string> marks;
  for (const Firing& firing : run.history.firings) {
    const faults::Fault& fault = run.history.scenario.faults[firing.fault];
    marks.emplace(firing.when,
                  fmt::format("fault {}{}{}. {}", faults::info(fault.kind).name,
                              firing.place.empty() ? "" : " at ", firing.place, fault.note));
  }
  for (const LogLine& line : run.history.log) {
    if (line.level == LogLevel::error) marks.emplace(line.when, line.text);
  }
  for (const Violation& violation : run.violations) {
    marks.emplace(violation.when, fmt::format("[{}] {}", violation.checker, violation.detail));
  }
  Json list = Json::array();
  for (const auto& [when, text] : marks) list.push_back({to_seconds(when), text});
  return list;
}

}  // namespace

std::string timeline_html(const Run& run, uint64_t seed) {
  Json log = Json::array();
  for (const LogLine& line : run.history.log) {
    log.push_back({to_seconds(line.when), line.process + ": " + line.text});
  }
  const Json data = {{"title", fmt::format("Seed {} on {}: {}", seed, run.history.scenario.profile,
                                           run.violations.empty() ? "pass" : "fail")},
                     {"description", run.history.scenario.description},
                     {"end", to_seconds(run.virtual_time)},
                     {"lanes", lanes_of(run)},
                     {"plots", plots_of(run)},
                     {"marks", marks_of(run)},
                     {"log", std::move(log)}};
  // Without a '<', no text can end the element that holds it.
  std::string text;
  for (const char letter : data.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    text += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  constexpr std::string_view kPlace = "@DATA@";
  return std::string(kPage).replace(kPage.find(kPlace), kPlace.size(), text);
}

}  // namespace varve::sim
