#include <algorithm>

#include "engine/seam/ledger.h"
#include "sim/checkers/checkers.h"
#include "sim/checkers/figures.h"

namespace varve::sim {
namespace {

void check_first_tokens(const History& history, Findings& findings) {
  for (const Attempt& attempt : history.attempts) {
    const auto* request = history.request_of(attempt, 0);
    if (attempt.first_token_within == 0s || request == nullptr) continue;
    const std::vector<Duration>& times = request->second.token_times;
    const Duration waited = (times.empty() ? attempt.ended : times.front()) - attempt.sent;
    if (waited <= attempt.first_token_within) continue;
    findings.add(attempt.ended, "{} waited {:.3f} s for its first token", attempt.client,
                 to_seconds(waited));
  }
}

}  // namespace

void check_expectations(const History& history, Findings findings) {
  const Expectations& expect = history.scenario.expect;
  const Figures figures = figures_of(history);
  const Duration end = history.log.empty() ? Duration() : history.log.back().when;
  const auto equal = [&](std::string_view what, std::optional<int64_t> expected, int64_t got) {
    if (expected && got != *expected) findings.add(end, "{} is {}, not {}", what, got, *expected);
  };
  equal("completed", expect.completed, figures.completed);
  equal("failed", expect.failed, figures.failed);
  equal("engine_restarts", expect.engine_restarts, figures.engine_restarts);
  if (figures.reused_tokens < expect.least_reused_tokens.value_or(0)) {
    findings.add(end, "{} tokens were reused, fewer than {}", figures.reused_tokens,
                 *expect.least_reused_tokens);
  }
  if (figures.longest_pause > expect.longest_pause.value_or(kNever)) {
    findings.add(end, "an answer paused for {:.3f} s", to_seconds(figures.longest_pause));
  }
  check_first_tokens(history, findings);
  for (const std::string& missed : missed_service_levels(expect.service_levels, figures.named)) {
    findings.add(end, "{}", missed);
  }
  const auto at_most = [&](std::string_view what, std::optional<int64_t> mib, uint64_t bytes) {
    if (!mib || static_cast<double>(bytes) / kMiB <= static_cast<double>(*mib)) return;
    findings.add(end, "{} comes to {}, more than {} MiB", what, mib_text(bytes), *mib);
  };
  const Bounds& most = expect.most_mib;
  at_most("ram", most.ram, history.usage.ram);
  at_most("vram", most.vram, history.usage.vram);
  at_most("log", most.log, history.usage.log);
  at_most("files", most.files, history.usage.files);
  at_most("incidents", most.incidents, history.usage.incidents);
  at_most("written_in_a_day", most.written_in_a_day, history.usage.written_in_a_day);
  for (const std::string& pattern : expect.events) {
    if (!history.happened(pattern)) findings.add(end, "no event matches '{}'", pattern);
  }
  for (const std::string& pattern : expect.absent_events) {
    if (history.happened(pattern)) findings.add(end, "an event matches '{}'", pattern);
  }
  const auto logged = [&](const std::string& words) {
    return std::ranges::any_of(history.log, [&](const LogLine& line) {
      return line.text.find(words) != std::string::npos;
    });
  };
  for (const std::string& words : expect.log) {
    if (!logged(words)) findings.add(end, "no log line has '{}'", words);
  }
  for (const std::string& words : expect.not_in_log) {
    if (logged(words)) findings.add(end, "a log line has '{}'", words);
  }
  for (size_t i = 0; expect.faults_fire && i < history.scenario.faults.size(); ++i) {
    if (std::ranges::find(history.firings, i, &Firing::fault) != history.firings.end()) continue;
    findings.add(end, "faults[{}] ({}) never fired", i,
                 faults::info(history.scenario.faults[i].kind).name);
  }
}

}  // namespace varve::sim
