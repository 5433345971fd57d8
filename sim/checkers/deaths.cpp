#include <algorithm>

#include "sim/checkers/checkers.h"

namespace varve::sim {
namespace {

using faults::Kind;

// More than any model has between two reports of progress.
constexpr int64_t kOperationsInALayer = 200;
constexpr int64_t kCopiesInAPiece = 3;
constexpr Duration kTimeToReport = 2s;

// For how long a fault can keep an engine from showing progress; kNever if it ends the engine.
Duration standstill(const faults::Fault& fault) {
  const faults::Parameters takes = faults::info(fault.kind).takes;
  if (fault.kind == Kind::device_slow || fault.kind == Kind::disk_slow) {
    return fault.delay * kOperationsInALayer;
  }
  if (fault.kind == Kind::device_slowing || fault.kind == Kind::model_overwritten || takes.mib)
    return kNever;
  if (takes.delay) return fault.delay;
  return fault.duration == Duration::zero() ? kNever : fault.duration;
}

// The faults that may have ended it, as often as they fired.
std::vector<const faults::Fault*> faults_against(const History& history, const EngineLife& engine) {
  std::vector<const faults::Fault*> found;
  for (const Firing& firing : history.firings) {
    const faults::Fault& fault = history.scenario.faults[firing.fault];
    if (faults::info(fault.kind).harm.engine && firing.when <= engine.died &&
        history.end_of(firing) >= engine.started) {
      found.push_back(&fault);
    }
  }
  return found;
}

// Delays that add up to less than half of the shortest limit must be sat out.
bool death_is_explained(const History& history, const EngineLife& engine) {
  const Options& options = history.options;
  double limit_s = std::min(options.server.watchdog_s, options.engine.device_timeout_s);
  if (options.server.min_progress_rate > 0) {
    limit_s = std::min(limit_s, 1 / options.server.min_progress_rate);
  }
  Duration delays{};
  std::map<const faults::Fault*, int64_t> times;
  for (const faults::Fault* fault : faults_against(history, engine)) {
    if (standstill(*fault) == kNever) return true;
    // Each piece of weights or of a conversation that is copied is progress, however many are late.
    const std::string& stage = fault->trigger.stage;
    const bool is_piece = fault->kind == Kind::late_copy && (stage == "cache" || stage == "load");
    if (!is_piece || ++times[fault] <= kCopiesInAPiece) delays += standstill(*fault);
  }
  return delays >= from_seconds(limit_s / 2);
}

// The watchdog is for an engine that cannot speak. A device that stands still is the engine's to
// report, with what it waited for.
void check_own_deadline(const History& history, const EngineLife& engine, Findings& findings) {
  const Options& options = history.options;
  // It may wait in turn for a GPU and for the CPU.
  if (options.server.watchdog_s <= 2.2 * options.engine.device_timeout_s) return;
  for (const faults::Fault* fault : faults_against(history, engine)) {
    if (fault->kind != Kind::stream_stall && fault->kind != Kind::stream_stuck) return;
  }
  for (const LogLine& line : history.log) {
    if (line.when < engine.started || line.when > engine.died) continue;
    if (line.event != "engine_sigterm" || line.field("kind") != "stall") continue;
    findings.add(line.when, "a wait of the engine outlasted --device-timeout-s at: {}",
                 to_string(engine.last_progress));
  }
}

void check_report(const History& history, const EngineLife& engine, Findings& findings) {
  const Duration server_died = history.servers[engine.server].died;
  if (engine.asked_to_exit || engine.exited > server_died - kTimeToReport ||
      history.excused(&faults::Harm::server, engine.started, engine.exited + kTimeToReport)) {
    return;
  }
  const wire::Progress& place = engine.last_progress;
  const auto if_known = [](int32_t value) { return value < 0 ? "" : std::to_string(value); };
  const bool was_signal = engine.status.signal != 0;
  const auto reports_it = [&](const LogLine& line) {
    return line.when >= engine.exited &&
           (line.event == "engine_failed" || line.event == "engine_exited") &&
           line.field("signal") == if_known(was_signal ? engine.status.signal : -1) &&
           line.field("exit_code") == if_known(was_signal ? -1 : engine.status.code) &&
           line.field("stage") == to_string(place.stage) &&
           line.field("layer") == if_known(place.layer) &&
           line.field("position") == if_known(place.position) &&
           line.field("waiting_for") == place.waiting_for;
  };
  if (std::ranges::any_of(history.log, reports_it)) return;
  findings.add(engine.exited, "the log does not say that the engine ended with {} at: {}",
               to_string(engine.status), to_string(place));
}

void check_server(const History& history, const ServerLife& server, Findings& findings) {
  if (history.excused(&faults::Harm::server, server.started, server.died)) return;
  if (server.died < history.shut_down) {
    findings.add(server.died, "the server ended unasked with {}: {}", to_string(server.status),
                 server.error.message);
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
    check_own_deadline(history, engine, findings);
  }
}

}  // namespace varve::sim
