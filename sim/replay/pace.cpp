#include "sim/replay/pace.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace varve::replay {
namespace {

constexpr Duration kStretchTime = 1s;
constexpr double kLeastSlowdown = 1.8;
constexpr double kStartOfASlowdown = 1.3;
constexpr double kCloseEnough = 0.03;

double seconds_of(const Period& period) { return to_seconds(period.to - period.from + 1ns); }

// Where a series is best cut into two of steady values, the later being much the higher.
std::optional<size_t> find_rise(const std::vector<double>& logs) {
  const double total = std::accumulate(logs.begin(), logs.end(), 0.0);
  std::optional<size_t> best;
  double best_score = 0;
  double usual = 0;
  double sum = 0;
  for (size_t cut = 1; cut < logs.size(); ++cut) {
    sum += logs[cut - 1];
    const auto before = static_cast<double>(cut);
    const auto after = static_cast<double>(logs.size() - cut);
    const double rise = (total - sum) / after - sum / before;
    const double score = rise * rise * before * after;
    if (rise < std::log(kLeastSlowdown) || score <= best_score) continue;
    best = cut;
    best_score = score;
    std::vector<double> early(logs.begin(), logs.begin() + static_cast<ptrdiff_t>(cut));
    const auto quartile = early.begin() + std::ssize(early) / 4;
    std::ranges::nth_element(early, quartile);
    usual = *quartile;
  }
  // A gradual slowdown began well before its middle.
  while (best > 1U && logs[*best - 1] > usual + std::log(kStartOfASlowdown)) --*best;
  return best;
}

// In order of time. None lies across `cut`.
std::vector<Stretch> stretches_of(const Plan& plan, Instant cut) {
  std::vector<Stretch> stretches;
  for (const Twin& twin : plan.twins) {
    const std::vector<Instant>& times = twin.token_times;
    if (times.empty()) continue;
    if (twin.submitted && times.front() > *twin.submitted) {
      stretches.push_back(
          {twin.place, 0, 0, *twin.submitted, to_seconds(times.front() - *twin.submitted)});
    }
    for (size_t first = 0, last = 1; last < times.size(); ++last) {
      const Duration time = times[last] - times[first];
      const bool must_end =
          last + 1 == times.size() || (times[last] <= cut && times[last + 1] > cut);
      const bool is_rest_short = times.back() - times[last] < kStretchTime / 2;
      if (must_end ? time == 0s : time < kStretchTime || is_rest_short) continue;
      stretches.push_back({twin.place, first, last, times[first], to_seconds(time)});
      first = last;
    }
  }
  std::ranges::stable_sort(stretches, {}, &Stretch::start);
  return stretches;
}

// The last token before a pause that is clearly longer than those a stretch earlier, if one comes
// around the start of this stretch.
Instant find_onset(const Plan& plan, const Stretch& slowed) {
  const auto twin = std::ranges::find_if(plan.twins, [&](const Twin& one) {
    return one.place.client == slowed.place.client && one.place.turn == slowed.place.turn;
  });
  const std::vector<Instant>& times = twin->token_times;
  Duration usual{};
  for (size_t token = 1; token <= slowed.last_token; ++token) {
    const Duration pause = times[token] - times[token - 1];
    if (times[token] < slowed.start - 2 * kStretchTime) continue;
    if (times[token] < slowed.start - kStretchTime) {
      usual = std::max(usual, pause);
    } else if (usual > 0s && pause > usual * 3 / 2) {
      return times[token - 1];
    }
  }
  return slowed.start;
}

}  // namespace

Pace split_at_slowdown(const Plan& plan, const sim::History& calm) {
  std::vector<double> logs;
  std::vector<Stretch> compared;
  for (const Stretch& stretch : stretches_of(plan, Instant::max())) {
    const std::optional<Period> period = period_in(calm, stretch);
    if (stretch.is_prompt() || !period) continue;
    logs.push_back(std::log(stretch.seconds / seconds_of(*period)));
    compared.push_back(stretch);
  }
  std::optional<size_t> rise = find_rise(logs);
  // Steps of a millisecond vary that much for no reason.
  double slowed_s = 0;
  for (size_t at = rise.value_or(compared.size()); at < compared.size(); ++at)
    slowed_s += compared[at].seconds;
  if (slowed_s < to_seconds(kStretchTime)) rise.reset();
  const Instant onset = rise ? find_onset(plan, compared[*rise]) : Instant::max();
  Pace pace;
  for (const Stretch& stretch : stretches_of(plan, onset)) {
    const bool is_slowed = stretch.start + from_seconds(stretch.seconds) - 1us > onset;
    (is_slowed ? pace.slowed : pace.healthy).push_back(stretch);
  }
  return pace;
}

std::optional<Period> period_in(const sim::History& run, const Stretch& stretch) {
  const sim::EngineRequest* request = request_at(stretch.place, run);
  if (request == nullptr || request->token_times.size() <= stretch.last_token) return std::nullopt;
  const std::vector<Duration>& times = request->token_times;
  const Period period{stretch.is_prompt() ? request->submitted : times[stretch.first_token],
                      times[stretch.last_token]};
  const auto spans_a_death = [&](const sim::EngineLife& engine) {
    return engine.ready != sim::kNever && engine.died < period.to;
  };
  return std::ranges::any_of(run.engines, spans_a_death) ? std::nullopt : std::optional(period);
}

PaceComparison compare_pace(std::span<const Stretch> stretches, const sim::History& run) {
  PaceComparison result;
  double missing_s = 0;
  for (const Stretch& stretch : stretches) {
    const std::optional<Period> period = period_in(run, stretch);
    if (!period) {
      missing_s += stretch.seconds;
      continue;
    }
    const double seconds = seconds_of(*period);
    result.recorded_s += stretch.seconds;
    result.simulated_s += seconds;
    result.relative_error += std::abs(seconds - stretch.seconds);
    result.factors_of_two += stretch.seconds * std::abs(std::log2(seconds / stretch.seconds));
  }
  if (missing_s > 0) result.missing_share = missing_s / (missing_s + result.recorded_s);
  if (result.recorded_s == 0) return result;
  result.relative_error /= result.recorded_s;
  result.factors_of_two /= result.recorded_s;
  return result;
}

bool fit_timing(std::span<const Stretch> healthy, const sim::History& run, sim::Timing& timing) {
  bool has_changed = false;
  for (const bool of_prompts : {true, false}) {
    std::vector<Stretch> alike;
    std::ranges::copy_if(healthy, std::back_inserter(alike),
                         [&](const Stretch& one) { return one.is_prompt() == of_prompts; });
    const PaceComparison pace = compare_pace(alike, run);
    if (pace.simulated_s == 0) continue;
    const double ratio = pace.recorded_s / pace.simulated_s;
    if (std::abs(ratio - 1) < kCloseEnough) continue;
    double& factor = of_prompts ? timing.prefill : timing.decode;
    factor = std::clamp(std::round(factor * ratio * 1e3) / 1e3, 1e-3, 1e4);
    has_changed = true;
  }
  return has_changed;
}

}  // namespace varve::replay
