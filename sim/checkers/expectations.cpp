#include <algorithm>

#include "sim/checkers/checkers.h"
#include "sim/checkers/figures.h"

namespace varve::sim {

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
  for (const std::string& words : expect.log) {
    const auto says_it = [&](const LogLine& line) { return line.text.find(words) != words.npos; };
    if (std::ranges::none_of(history.log, says_it))
      findings.add(end, "no log line has '{}'", words);
  }
  for (size_t i = 0; expect.faults_fire && i < history.scenario.faults.size(); ++i) {
    if (std::ranges::find(history.firings, i, &Firing::fault) != history.firings.end()) continue;
    findings.add(end, "faults[{}] ({}) never fired", i,
                 faults::info(history.scenario.faults[i].kind).name);
  }
}

}  // namespace varve::sim
