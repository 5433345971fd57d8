#include <algorithm>

#include "sim/checkers/checkers.h"

namespace varve::sim {
namespace {

using faults::Kind;

// More than any model has between two reports of progress.
constexpr int64_t kOperationsInALayer = 200;
constexpr Duration kTimeToReport = 2s;

// For how long a fault can keep an engine from showing progress; kNever if it ends the engine.
Duration standstill(const faults::Fault& fault) {
  const faults::Parameters takes = faults::info(fault.kind).takes;
  if (fault.kind == Kind::device_slow || fault.kind == Kind::disk_slow) {
    return fault.delay * kOperationsInALayer;
  }
  if (fault.kind == Kind::device_slowing || takes.mib) return kNever;
  if (takes.delay) return fault.delay;
  return fault.duration == Duration::zero() ? kNever : fault.duration;
}

// Delays that add up to less than half of the shortest limit must be sat out.
bool death_is_explained(const History& history, const EngineLife& engine) {
  const Options& options = history.options;
  double limit_s = std::min(options.server.watchdog_s, options.engine.device_timeout_s);
  if (options.server.min_progress_rate > 0) {
    limit_s = std::min(limit_s, 1 / options.server.min_progress_rate);
  }
  Duration delays{};
  for (const Firing& firing : history.firings) {
    const faults::Fault& fault = history.scenario.faults[firing.fault];
    if (!faults::info(fault.kind).harm.engine || firing.when > engine.died ||
        history.end_of(firing) < engine.started) {
      continue;
    }
    if (standstill(fault) == kNever) return true;
    delays += standstill(fault);
  }
  return delays >= from_seconds(limit_s / 2);
}

void check_report(const History& history, const EngineLife& engine, Findings& findings) {
  const Duration server_died = history.servers[engine.server].died;
  if (engine.asked_to_exit || engine.exited > server_died - kTimeToReport ||
      history.excused(&faults::Harm::server, engine.started, engine.exited + kTimeToReport)) {
    return;
  }
  const std::string status = to_string(engine.status);
  const std::string place = to_string(engine.last_progress);
  const auto reports_it = [&](const LogLine& line) {
    const auto has = [&](const std::string& words) { return line.text.find(words) != words.npos; };
    return line.when >= engine.exited && has(status) && has(place);
  };
  if (std::ranges::any_of(history.log, reports_it)) return;
  findings.add(engine.exited, "the log does not say that the engine ended with {} at: {}", status,
               place);
}

void check_server(const History& history, const ServerLife& server, Findings& findings) {
  if (history.excused(&faults::Harm::server, server.started, server.died)) return;
  if (server.died < history.shut_down) {
    findings.add(server.died, "the server ended unasked with {}: {}", to_string(server.status),
                 server.error);
  } else if (server.died == kNever && history.shut_down != kNever) {
    findings.add(history.shut_down, "the server did not end after SIGTERM\n{}", history.hang);
  } else if (server.status != ExitStatus{}) {
    findings.add(server.died, "after SIGTERM the server ended with {}", to_string(server.status));
  }
}

}  // namespace

void check_deaths(const History& history, Findings findings) {
  for (const ServerLife& server : history.servers) check_server(history, server, findings);
  for (size_t i = 0; i < history.engines.size(); ++i) {
    const EngineLife& engine = history.engines[i];
    if (i > 0 && history.engines[i - 1].server == engine.server &&
        history.engines[i - 1].exited > engine.started) {
      findings.add(engine.started, "an engine was started before its predecessor had gone");
    }
    if (!history.failed(engine)) continue;
    if (!death_is_explained(history, engine)) {
      findings.add(engine.died, "no fault explains that the engine ended with {} at: {}. {}",
                   to_string(engine.status), to_string(engine.last_progress),
                   engine.last_word.value_or(""));
    }
    check_report(history, engine, findings);
  }
}

}  // namespace varve::sim
