// How long a recording's requests took, piece by piece, beside the same pieces of a simulated run.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "sim/replay/plan.h"

namespace varve::replay {

// The reading of a prompt, or about a second of an answer.
struct Stretch {
  TurnPlace place;
  size_t first_token = 0;  // it lasts from this token to the last; a prompt's has 0 for both
  size_t last_token = 0;
  Instant start;
  double seconds = 0;

  bool is_prompt() const { return last_token == 0; }
  double tokens() const { return static_cast<double>(last_token - first_token); }
};

struct Pace {
  std::vector<Stretch> healthy;
  std::vector<Stretch> slowed;  // answers from the moment at which they slowed, if they did
};

// `calm` is a run without faults. Against it, the size of a batch or of a context does not pass for
// a slowdown.
Pace split_at_slowdown(const Plan& plan, const sim::History& calm);

struct Period {
  Duration from{};
  Duration to{};
};

// Nothing if the run's first engine did not get through it.
std::optional<Period> period_in(const sim::History& run, const Stretch& stretch);

struct PaceComparison {
  // Of the stretches that the run has too.
  double recorded_s = 0;
  double simulated_s = 0;
  double missing_share = 0;  // of the recorded time
  // Means that are weighted by the recorded time.
  double relative_error = 0;
  double factors_of_two = 0;

  double distance() const { return factors_of_two + 2 * missing_share; }
};

PaceComparison compare_pace(std::span<const Stretch> stretches, const sim::History& run);

// Changes the factors so that prompts and answers would take as long as recorded. False if they
// already do, within 3%.
bool fit_timing(std::span<const Stretch> healthy, const sim::History& run, sim::Timing& timing);

}  // namespace varve::replay
