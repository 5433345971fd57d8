#include <algorithm>

#include "sim/checkers/checkers.h"

namespace varve::sim {
namespace {

using faults::Harm;

// A request is given up only after this many engines have failed.
constexpr int64_t kFailuresBeforeGivingUp = 3;
constexpr Duration kTimeToNoticeAClientLeave = 2s;

using Accounts = std::map<RequestKey, Account>;

bool mentions(const Attempt& attempt, std::string_view words) {
  return attempt.reply.error->find(words) != std::string::npos;
}

bool server_was_full(const History& history, const Accounts& accounts, const Attempt& attempt) {
  const auto open = std::ranges::count_if(accounts, [&](const auto& entry) {
    return entry.second.accepted <= attempt.ended && entry.second.ended >= attempt.sent;
  });
  return open >= history.options.server.max_requests;
}

// When this attempt's server last saw a working engine complete a request, or else its start.
Duration last_success(const History& history, const Attempt& attempt) {
  Duration last = history.servers[attempt.server].started;
  bool is_leaving = false;
  for (const LogLine& line : history.log) {
    if (line.when >= attempt.sent) break;
    if (line.event == "engine_sigterm") is_leaving = true;
    if (line.event == "engine_ready") is_leaving = false;
    if (!is_leaving && line.field("outcome") == "completed") last = std::max(last, line.when);
  }
  return last;
}

bool engines_are_to_blame(const History& history, const Attempt& attempt) {
  const auto failures_since = [&](Duration time) {
    return history.engine_failures(time, attempt.ended);
  };
  if (mentions(attempt, "so it is refused")) {
    return std::ranges::any_of(history.attempts, [&](const Attempt& earlier) {
      return &earlier != &attempt && earlier.question == attempt.question &&
             earlier.server == attempt.server && !earlier.completed() &&
             failures_since(earlier.sent) >= kFailuresBeforeGivingUp;
    });
  }
  if (mentions(attempt, "no working engine")) {
    return failures_since(last_success(history, attempt)) > kFailuresBeforeGivingUp;
  }
  // An engine that never became ready has run no request.
  const auto ran_it = [&](const EngineLife& engine) {
    return engine.ready != kNever && engine.died <= attempt.ended &&
           engine.exited >= attempt.sent && history.failed(engine);
  };
  return mentions(attempt, "the engine failed") &&
         std::ranges::count_if(history.engines, ran_it) >= kFailuresBeforeGivingUp;
}

bool error_is_explained(const History& history, const Accounts& accounts, const Attempt& attempt) {
  if (mentions(attempt, "prompt is too long")) return attempt.status == 400;
  if (mentions(attempt, "overloaded") && server_was_full(history, accounts, attempt)) return true;
  if (attempt.status == 408) {
    return attempt.at_fault || history.excused(&Harm::connection, attempt.connected, attempt.ended);
  }
  const Duration server_started = history.servers[attempt.server].started;
  if (mentions(attempt, "are not finite") && history.request_of(attempt, 0) != nullptr) {
    bool was_tried_again = false;
    for (int64_t choice = 0; choice < attempt.choices; ++choice) {
      const auto* request = history.request_of(attempt, choice);
      was_tried_again |= request != nullptr && request->second.safe_mode;
    }
    if (!was_tried_again) return false;
  }
  if (mentions(attempt, "changed in the middle of this answer")) {
    return history.happened("model_changed_unhashed", server_started);
  }
  return history.excused(&Harm::request, attempt.sent, attempt.ended) ||
         history.excused(&Harm::server, server_started, attempt.ended) ||
         engines_are_to_blame(history, attempt);
}

void check_attempt(const History& history, const Accounts& accounts, const Attempt& attempt,
                   Findings& findings) {
  if (attempt.end == Attempt::End::overdue) {
    findings.add(attempt.ended, "{} had no ending after {:.0f} s\n{}", attempt.client,
                 to_seconds(attempt.ended - attempt.sent), history.hang);
  } else if (attempt.end == Attempt::End::cut) {
    const Duration server_started = history.servers[attempt.server].started;
    if (attempt.at_fault || history.excused(&Harm::connection, attempt.connected, attempt.ended) ||
        history.excused(&Harm::server, server_started, attempt.ended)) {
      return;
    }
    findings.add(attempt.ended, "{} was cut off without an ending", attempt.client);
  } else if (attempt.reply.error && !error_is_explained(history, accounts, attempt)) {
    findings.add(attempt.ended, "{} got an error that no fault explains: {}", attempt.client,
                 *attempt.reply.error);
  }
}

void compare_with_log(const History& history, const Accounts& accounts, const Attempt& attempt,
                      Findings& findings) {
  if (!attempt.id) return;
  const auto found = accounts.find({attempt.server, *attempt.id});
  const Account account = found == accounts.end() ? Account{} : found->second;
  if (attempt.completed() && account.endings != std::vector<std::string>{"completed"}) {
    findings.add(attempt.ended, "{} was answered, but the log does not say so", attempt.client);
  }
  // One that half-closed has no way left to say that it has gone.
  if (attempt.end != Attempt::End::left || attempt.half_closed) return;
  const Duration noticed = std::min(account.ended, history.servers[attempt.server].died);
  if (noticed > attempt.ended + kTimeToNoticeAClientLeave &&
      !history.excused(&Harm::connection, attempt.ended, noticed)) {
    findings.add(attempt.ended, "{} left, and its request went on", attempt.client);
  }
}

// An engine that goes on with a request for nobody keeps others waiting.
void check_cancellation(const History& history, const RequestKey& key, const Account& account,
                        Findings& findings) {
  const auto found = history.requests.find(key);
  if (account.endings.front() != "cancelled" || found == history.requests.end()) return;
  const EngineRequest& request = found->second;
  if (request.cancel_arrived || request.token_times.empty() ||
      request.token_times.back() <= account.ended) {
    return;
  }
  const Duration by = account.ended + 1s;
  for (const EngineLife& engine : history.engines) {
    if (engine.ready < account.ended && engine.died > by &&
        !history.excused(&Harm::engine, engine.started, by)) {
      findings.add(account.ended, "request {} was cancelled, and the engine was not told", key.id);
    }
  }
}

void check_admission(const History& history, const Accounts& accounts, const RequestKey& key,
                     Findings& findings) {
  const Duration when = accounts.at(key).accepted;
  const auto open = std::ranges::count_if(accounts, [&](const auto& entry) {
    return entry.first.server == key.server && entry.second.accepted <= when &&
           entry.second.ended > when;
  });
  if (when == kNever || open <= history.options.server.max_requests) return;
  findings.add(when, "request {} was accepted beyond --max-requests", key.id);
}

}  // namespace

void check_endings(const History& history, Findings findings) {
  const Accounts accounts = read_accounts(history);
  for (const Attempt& attempt : history.attempts) {
    check_attempt(history, accounts, attempt, findings);
    compare_with_log(history, accounts, attempt, findings);
  }
  for (const auto& [key, account] : accounts) {
    check_admission(history, accounts, key, findings);
    if (!account.endings.empty()) check_cancellation(history, key, account, findings);
    const bool server_was_killed = history.servers[key.server].status.signal != 0;
    if (account.endings.size() == 1 || (account.endings.empty() && server_was_killed)) continue;
    findings.add(std::min(account.accepted, account.ended), "request {} has {} endings in the log",
                 key.id, account.endings.size());
  }
  if (history.faults_stopped != kNever && !history.last_request_completed) {
    findings.add(history.faults_stopped, "no request succeeded once the faults had stopped\n{}",
                 history.hang);
  }
}

}  // namespace varve::sim
