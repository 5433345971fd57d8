#include "server/supervisor/pace.h"

#include <algorithm>
#include <cmath>

namespace varve::supervisor {
namespace {

int64_t second_of(Instant time) { return (time - Instant()) / 1s; }
Instant start_of(int64_t second) { return Instant() + second * 1s; }

}  // namespace

void Pace::add(Instant from, Instant to, int64_t tokens) {
  const int64_t last = second_of(to);
  for (int64_t number = std::max(second_of(from), last - kSeconds); number <= last; ++number) {
    Second& second = seconds_.at(number % seconds_.size());
    if (second.number != number) second = {number};
    const Duration part = std::min(to, start_of(number + 1)) - std::max(from, start_of(number));
    second.tokens += tokens * (from == to ? 1 : to_seconds(part) / to_seconds(to - from));
  }
}

double Pace::tokens_in(int64_t second) const {
  const Second& kept = seconds_.at(std::max<int64_t>(second, 0) % seconds_.size());
  return kept.number == second ? kept.tokens : 0;
}

std::vector<double> Pace::history(Instant now) const {
  std::vector<double> tokens;
  for (int64_t ago = kSeconds; ago > 0; --ago) {
    tokens.push_back(std::round(10 * tokens_in(second_of(now) - ago)) / 10);
  }
  return tokens;
}

double Pace::per_second(Instant now) const {
  const int64_t first = second_of(now) - 2;
  double tokens = 0;
  for (int64_t second = first; second <= second_of(now); ++second) tokens += tokens_in(second);
  return tokens / to_seconds(now - start_of(first));
}

}  // namespace varve::supervisor
