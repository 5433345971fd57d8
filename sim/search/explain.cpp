#include "sim/search/explain.h"

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <nlohmann/json.hpp>

#include "engine/seam/log_text.h"
#include "server/recorder/summary.h"

namespace varve::sim {
namespace {

constexpr uint64_t kBranches = 6;
constexpr int kHalvingsOfTime = 7;
// With less in it a run is scheduled differently, so it gets a few seeds to fail on.
constexpr uint64_t kSeedsPerOmission = 3;
constexpr size_t kMostWaitersNamed = 4;

class Explainer {
 public:
  Explainer(Search& search, const Trial& trial, Explanation& explanation)
      : search_(search), trial_(trial), result_(explanation), least_(trial) {}

  // Each is left out in turn, and stays out if the run fails without it.
  Status find_ingredients() {
    Scenario& scenario = least_.scenario;
    if (result_.finding.checker != "expectations") {
      scenario.expect = {.within = scenario.expect.within, .faults_fire = false};
    }
    VARVE_TRY(omit_each(scenario.faults, [](const faults::Fault& fault, size_t number) {
      return fmt::format("fault {} ({})", number, faults::info(fault.kind).name);
    }));
    VARVE_TRY(omit_each(scenario.clients, [](const Client& client, size_t number) {
      return fmt::format("client {} ({} x {} turns)", number, client.copies, client.turns.size());
    }));
    for (Client& client : scenario.clients) VARVE_TRY(omit_last_turns(client));
    VARVE_TRY(omit_each(scenario.options, [](const Setting& option, size_t /*number*/) {
      return fmt::format("--{} {}", option.key, option.value);
    }));
    if (const auto neighbours = std::exchange(scenario.neighbours, std::nullopt)) {
      VARVE_ASSIGN(const bool fails, still_fails());
      if (!fails) scenario.neighbours = neighbours;
      result_.ingredients.push_back({"the neighbours", !fails});
    }
    result_.needed = scenario;
    return {};
  }

  Status find_point_of_no_return() {
    result_.branches = kBranches;
    VARVE_ASSIGN(const bool from_the_start, is_certain_from(0s));
    if (from_the_start) return {};
    Duration open{};
    Duration& certain = result_.certain_from = result_.finding.when;
    for (int halvings = 0; halvings < kHalvingsOfTime; ++halvings) {
      const Duration middle = open + (certain - open) / 2;
      VARVE_ASSIGN(const bool is_certain, is_certain_from(middle));
      (is_certain ? certain : open) = middle;
    }
    return {};
  }

 private:
  bool fails_alike(const Report& report) const {
    return !report.passed() && report.violations.front().checker == result_.finding.checker;
  }

  Result<bool> still_fails() {
    if (!options_of(least_.scenario).ok()) return false;
    std::optional<uint64_t> found;
    const auto trial_at = [&](uint64_t index) {
      return Trial{least_.scenario, trial_.seed + index};
    };
    VARVE_TRY(search_.run(kSeedsPerOmission, trial_at, [&](uint64_t index, const Report& report) {
      if (fails_alike(report)) found = index;
      return !found;
    }));
    return found.has_value();
  }

  template <class T, class Name>
  Status omit_each(std::vector<T>& items, Name name_of) {
    const std::vector<T> all = items;
    for (size_t index = 0, kept = 0; index < all.size(); ++index) {
      items.erase(items.begin() + kept);
      VARVE_ASSIGN(const bool fails, still_fails());
      if (!fails) items.insert(items.begin() + kept++, all[index]);
      result_.ingredients.push_back({name_of(all[index], index + 1), !fails});
    }
    return {};
  }

  // By halving, since an agent's session has many.
  Status omit_last_turns(Client& client) {
    const std::vector<Turn> all = client.turns;
    size_t enough = all.size();
    for (size_t too_few = 0; too_few + 1 < enough;) {
      const size_t middle = (too_few + enough) / 2;
      client.turns.assign(all.begin(), all.begin() + static_cast<ptrdiff_t>(middle));
      VARVE_ASSIGN(const bool fails, still_fails());
      (fails ? enough : too_few) = middle;
    }
    client.turns.assign(all.begin(), all.begin() + static_cast<ptrdiff_t>(enough));
    if (enough < all.size()) {
      result_.ingredients.push_back({fmt::format("the last {} of a needed client's {} turns",
                                                 all.size() - enough, all.size())});
    }
    return {};
  }

  Result<bool> is_certain_from(Duration time) {
    bool always = true;
    const auto trial_at = [&](uint64_t index) {
      return Trial{trial_.scenario, trial_.seed, Branch{time, index}};
    };
    VARVE_TRY(search_.run(kBranches, trial_at, [&](uint64_t /*index*/, const Report& report) {
      return always = fails_alike(report);
    }));
    return always;
  }

  Search& search_;
  const Trial& trial_;
  Explanation& result_;
  Trial least_;
};

void add_waiting_clients(const History& history, Duration when, std::vector<std::string>& waits) {
  size_t waiting = 0;
  for (const Attempt& attempt : history.attempts) {
    if (attempt.sent > when || attempt.ended < when || ++waiting > kMostWaitersNamed) continue;
    Duration since = attempt.sent;
    int64_t tokens = 0;
    if (const auto* request = history.request_of(attempt, 0)) {
      const std::vector<Duration>& times = request->second.token_times;
      tokens = std::ranges::lower_bound(times, when) - times.begin();
      if (tokens > 0) since = times[tokens - 1];
    }
    waits.push_back(fmt::format("The {} had waited {:.3g} s for token {} from the engine.",
                                "request of " + attempt.client, to_seconds(when - since),
                                tokens + 1));
  }
  if (waiting > kMostWaitersNamed) {
    waits.push_back(fmt::format("{} more requests waited.", waiting - kMostWaitersNamed));
  }
}

void add_machine(const Run& run, Duration when, std::vector<std::string>& waits) {
  const Sample* last = nullptr;
  for (const Sample& sample : run.samples) {
    if (sample.when < when && sample.progress) last = &sample;
  }
  if (last == nullptr) return;
  waits.push_back(fmt::format("The engine was last seen to move at {:.3f} s, in {}.",
                              to_seconds(last->when), to_string(*last->progress)));
}

// What the server noted of the engine's tasks and streams, as it would on a real machine.
void add_evidence(const Run& run, Duration when, std::vector<std::string>& waits) {
  for (const std::string& bytes : run.recordings) {
    const Result<recorder::Recording> recording = recorder::read_recording(bytes);
    if (!recording.ok()) continue;
    for (const recorder::Incident& incident : incidents_in(*recording)) {
      const auto evidence = evidence_of(*recording, incident);
      if (std::chrono::abs(incident.time - kBoot - when) > 100ms || !evidence) continue;
      if (!evidence->engine.tasks.empty()) {
        waits.push_back(
            fmt::format("Its main task was at this: {}.", evidence->engine.tasks.front()));
      }
      for (const wire::StreamState& stream : evidence->reading.streams) {
        if (stream.submitted <= stream.completed || stream.last_submitted.empty()) continue;
        waits.push_back(fmt::format("The stream {} had not been seen to finish {}.", stream.name,
                                    stream.last_submitted.back()));
      }
      return waits.push_back(fmt::format("The server then reported: {}.", incident.message));
    }
  }
}

std::vector<std::string> waits_in(const Run& run, Duration when) {
  std::vector<std::string> waits;
  const History& history = run.history;
  std::vector<bool> was_told(history.scenario.faults.size());
  for (const Firing& firing : history.firings) {
    if (firing.when > when || was_told[firing.fault]) continue;
    was_told[firing.fault] = true;
    const faults::KindInfo& kind = faults::info(history.scenario.faults[firing.fault].kind);
    waits.push_back(fmt::format("At {:.3f} s, fault {} ({}) fired{}{}. {}", to_seconds(firing.when),
                                firing.fault + 1, kind.name, firing.place.empty() ? "" : " in ",
                                firing.place, kind.effect));
  }
  add_waiting_clients(history, when, waits);
  add_machine(run, when, waits);
  add_evidence(run, when, waits);
  return waits;
}

}  // namespace

Result<std::optional<Explanation>> explain(Search& search, const Trial& trial) {
  VARVE_ASSIGN(const Report report, search.run_one(trial));
  if (report.passed()) return std::optional<Explanation>();
  Explanation explanation{report.violations.front()};
  Explainer explainer(search, trial, explanation);
  VARVE_TRY(explainer.find_ingredients());
  VARVE_TRY(explainer.find_point_of_no_return());
  // A run that crashes the simulator leaves nothing to look at.
  const Result<std::string> lines = search.describe(trial, [&](const Run& run) {
    return boost::join(waits_in(run, explanation.finding.when), "\n");
  });
  if (lines.ok() && !lines->empty())
    boost::split(explanation.waits, *lines, boost::is_any_of("\n"));
  return std::optional(std::move(explanation));
}

std::string to_text(const Explanation& explanation) {
  std::string text = fmt::format("At {:.3f} s, {}\n", to_seconds(explanation.finding.when),
                                 escape_for_log(explanation.finding.detail));
  for (const bool is_needed : {true, false}) {
    std::vector<std::string> names;
    for (const Ingredient& ingredient : explanation.ingredients) {
      if (ingredient.is_needed == is_needed) names.push_back(escape_for_log(ingredient.name));
    }
    if (names.empty()) continue;
    text += fmt::format("It {}: {}.\n", is_needed ? "needs" : "comes without",
                        boost::join(names, "; "));
  }
  text += fmt::format("It was certain from {}: branching there, {} other seeds all lead to it.\n",
                      explanation.certain_from == 0s
                          ? "the start"
                          : fmt::format("{:.3f} s on", to_seconds(explanation.certain_from)),
                      explanation.branches);
  if (!explanation.waits.empty()) text += "What led to it:\n";
  for (const std::string& wait : explanation.waits) text += "  " + escape_for_log(wait) + "\n";
  return text;
}

std::string to_json(const Explanation& explanation) {
  nlohmann::ordered_json json = {{"time_s", to_seconds(explanation.finding.when)},
                                 {"finding", explanation.finding.detail},
                                 {"needed", nlohmann::json::array()},
                                 {"not_needed", nlohmann::json::array()},
                                 {"certain_from_s", to_seconds(explanation.certain_from)},
                                 {"waits", explanation.waits}};
  for (const Ingredient& ingredient : explanation.ingredients) {
    json[ingredient.is_needed ? "needed" : "not_needed"].push_back(ingredient.name);
  }
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace varve::sim
