#include <algorithm>

#include "sim/checkers/checkers.h"

namespace varve::sim {
namespace {

using faults::Harm;

// For an answer, and for the server to notice a change.
constexpr Duration kPromptly = 1s;

// One that was ready at some moment of the reading, or shortly before.
const EngineLife* ready_engine(const History& history, const HealthReading& reading) {
  for (const EngineLife& engine : history.engines) {
    if (engine.ready <= reading.answered && engine.exited > reading.asked - kPromptly) {
      return &engine;
    }
  }
  return nullptr;
}

bool is_undisturbed(const History& history, const EngineLife& engine,
                    const HealthReading& reading) {
  return engine.ready < reading.asked - kPromptly && engine.died > reading.answered + kPromptly &&
         !(engine.asked_to_exit && reading.status == "unloaded") &&
         reading.answered < history.shut_down &&
         !history.excused(&Harm::engine, engine.started, reading.answered) &&
         !history.excused(&Harm::server, history.servers[engine.server].started, reading.answered);
}

bool a_request_waited(const std::map<RequestKey, Account>& accounts, const History& history,
                      Duration from, Duration to) {
  return std::ranges::any_of(accounts, [&](const auto& entry) {
    const Duration ended = std::min(entry.second.ended, history.servers[entry.first.server].died);
    return entry.second.accepted <= from && ended > to;
  });
}

void check_status(const History& history, const HealthReading& reading, Findings& findings) {
  const bool serving =
      reading.status == "ok" || reading.status == "degraded" || reading.status == "unloaded";
  if (reading.code != (serving ? 200 : 503)) {
    findings.add(reading.asked, "/health says {} with status {}", reading.status, reading.code);
  }
  const EngineLife* engine = ready_engine(history, reading);
  if (reading.status == "ok" && engine == nullptr) {
    findings.add(reading.asked, "/health says ok, and no engine is ready");
  } else if (reading.status != "ok" && engine != nullptr &&
             is_undisturbed(history, *engine, reading)) {
    findings.add(reading.asked, "/health says {} of an engine that works", reading.status);
  }
}

}  // namespace

void check_health(const History& history, Findings findings) {
  const auto accounts = read_accounts(history);
  const Duration patience = from_seconds(history.options.server.watchdog_s) + kPromptly;
  const HealthReading* last_change = nullptr;
  for (const HealthReading& reading : history.health) {
    const Duration end = std::min(reading.answered, reading.asked + 2 * kPromptly);
    if (history.excused(&Harm::connection, reading.connected, end) ||
        history.excused(&Harm::server, history.servers[reading.server].started, end)) {
      last_change = nullptr;
      continue;
    }
    if (reading.status.empty() || reading.answered - reading.asked > kPromptly) {
      findings.add(reading.asked, "/health gave no proper answer within a second");
      continue;
    }
    check_status(history, reading, findings);
    if (last_change == nullptr || last_change->units != reading.units || reading.status != "ok") {
      last_change = &reading;
    } else if (reading.asked - last_change->asked > patience &&
               a_request_waited(accounts, history, last_change->asked, reading.answered)) {
      findings.add(reading.asked, "/health says ok after {:.0f} s without progress",
                   to_seconds(reading.asked - last_change->asked));
      last_change = &reading;
    }
  }
}

}  // namespace varve::sim
