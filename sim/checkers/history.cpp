#include "sim/checkers/history.h"

#include <algorithm>

#include "engine/protocol/reasons.h"
#include "sim/scenario/event_pattern.h"

namespace varve::sim {

using faults::Kind;

Duration History::end_of(const Firing& firing) const {
  const faults::Fault& fault = scenario.faults[firing.fault];
  const faults::Parameters takes = faults::info(fault.kind).takes;
  const bool outlives_engines = fault.kind == Kind::vram_taken || fault.kind == Kind::ram_taken ||
                                fault.kind == Kind::model_overwritten ||
                                (takes.duration && takes.delay);
  if (outlives_engines && fault.duration == Duration::zero()) return faults_stopped;
  if (fault.kind == Kind::clock_step) return firing.when;
  return firing.when + fault.duration + fault.delay;
}

bool History::excused(bool faults::Harm::* harm, Duration from, Duration to) const {
  constexpr Duration kTimeToClose = 2s;
  for (const ServerLife& server : servers) {
    if (server.died >= from && server.died - kTimeToClose <= to && gave_up(server)) return true;
  }
  return std::ranges::any_of(firings, [&](const Firing& firing) {
    return faults::info(scenario.faults[firing.fault].kind).harm.*harm && firing.when <= to &&
           end_of(firing) >= from;
  });
}

bool History::fired(Kind kind, Duration from, Duration to) const {
  return std::ranges::any_of(firings, [&](const Firing& firing) {
    return scenario.faults[firing.fault].kind == kind && firing.when <= to &&
           end_of(firing) >= from;
  });
}

bool History::happened(std::string_view pattern, Duration from, Duration to) const {
  const EventPattern wanted = *EventPattern::parse(pattern);
  return std::ranges::any_of(log, [&](const LogLine& line) {
    return line.when >= from && line.when <= to && wanted.matches(line.event, line.fields);
  });
}

bool History::failed(const EngineLife& engine) const {
  if (engine.died == kNever || engine.died >= servers[engine.server].died) return false;
  if (engine.asked_to_exit && engine.status == ExitStatus{}) return false;
  // One that is no longer wanted while it loads is sent SIGTERM.
  const bool unwanted = engine.died >= shut_down ||
                        fired(Kind::server_terminated, servers[engine.server].started, engine.died);
  return !unwanted;
}

int64_t History::engine_failures(Duration from, Duration to) const {
  const auto deaths = std::ranges::count_if(engines, [&](const EngineLife& engine) {
    return engine.died <= to && engine.exited >= from && failed(engine);
  });
  const auto stopped_a_start = [&](const Firing& firing) {
    if (firing.when < from || firing.when > to) return false;
    const Kind kind = scenario.faults[firing.fault].kind;
    if (kind != Kind::server_bad_alloc) return kind == Kind::child_start_fails;
    const auto next =
        std::ranges::find_if(log, [&](const LogLine& line) { return line.when >= firing.when; });
    return next != log.end() && next->event == "engine_failed" && next->field("kind") == "launch" &&
           next->field("error") == "out_of_memory";
  };
  return deaths + std::ranges::count_if(firings, stopped_a_start);
}

bool History::gave_up(const ServerLife& server) const {
  return server.error.reason == reason::kEngineNeverReady && server.died - server.started >= 5min &&
         engine_failures(server.started, server.died) > 3;
}

// A response names only its first request. The others have the same prompt, and the next seeds.
const std::pair<const RequestKey, EngineRequest>* History::request_of(const Attempt& attempt,
                                                                      int64_t choice) const {
  const auto first = requests.find({attempt.server, attempt.id.value_or(0)});
  if (first == requests.end()) return nullptr;
  const uint64_t seed = first->second.submit.sampling.seed + choice;
  const auto found = std::find_if(first, requests.end(), [&](const auto& entry) {
    return entry.first.server == attempt.server && entry.second.submit.sampling.seed == seed;
  });
  return found == requests.end() ? nullptr : &*found;
}

std::map<RequestKey, Account> read_accounts(const History& history) {
  std::map<RequestKey, Account> accounts;
  RequestKey key;
  for (const LogLine& line : history.log) {
    if (line.event != "request_accepted" && line.event != "request_ended") continue;
    while (history.servers[key.server].died < line.when) ++key.server;
    key.id = std::stoull(line.field("request"));
    Account& account = accounts[key];
    if (line.event == "request_accepted") {
      account.accepted = line.when;
    } else {
      account.endings.push_back(line.field("outcome"));
      account.ended = line.when;
    }
  }
  return accounts;
}

}  // namespace varve::sim
