#include "server/recorder/slowdown.h"

#include <algorithm>
#include <bit>

namespace varve::recorder {
namespace {

// After a longer gap between ticks, the server has stood still too.
constexpr Duration kLongestTick = 2s;
constexpr Duration kLongestLayer = 5s;
constexpr double kFadePerWindow = 0.99;
constexpr uint32_t kShortContext = 4096;

// None unless the engine does nothing but decode.
std::vector<wire::RequestId> decoding_requests(const wire::Progress& progress,
                                               const supervisor::State& state) {
  std::vector<wire::RequestId> ids;
  if (state.phase != supervisor::Phase::ready || progress.stage != wire::Stage::decode) return ids;
  for (const supervisor::Request& request : state.requests) {
    if (!request.running) continue;
    if (request.generated == 0) return {};
    ids.push_back(request.id);
  }
  return ids;
}

}  // namespace

bool is_silent(const supervisor::State& state) {
  // A driver may take seconds to start, and an engine that crawls is known to be slow.
  const bool may_pause = state.phase == supervisor::Phase::loading || state.watchdog.slow();
  const Duration limit = state.policy.watchdog.silence / 2;
  return state.watchdog.silent > 0s &&
         state.watchdog.silent >= (may_pause ? limit : std::min(limit, kLongestLayer));
}

std::optional<std::string> SlowdownDetector::observe(const wire::Progress& progress,
                                                     const supervisor::State& state) {
  std::optional<std::string> finding = compare_pace(progress, state);
  if (state.phase == supervisor::Phase::ready && state.watchdog.slow()) {
    finding = fmt::format("the engine has fallen below {:g} units a second",
                          state.policy.watchdog.min_units_per_s);
  }
  if (!finding || state.last_tick < quiet_until_) return std::nullopt;
  quiet_until_ = state.last_tick + kQuietTime;
  return fmt::format("{} ({})", *finding, to_string(progress));
}

std::optional<std::string> SlowdownDetector::compare_pace(const wire::Progress& progress,
                                                          const supervisor::State& state) {
  const Instant now = state.last_tick;
  const bool had_gap = now - std::exchange(last_tick_, now) > kLongestTick;
  std::vector<wire::RequestId> decoding = decoding_requests(progress, state);
  const bool is_steady = !had_gap && !decoding.empty() && decoding == decoding_;
  // An engine that has stopped is the watchdog's to report.
  if (is_steady && (now - window_start_ < kWindow || state.watchdog.silent > 0s)) {
    return std::nullopt;
  }
  const Duration window = now - std::exchange(window_start_, now);
  const uint64_t units = progress.units - std::exchange(units_at_start_, progress.units);
  decoding_ = std::move(decoding);
  if (!is_steady) return std::nullopt;

  const double pace = static_cast<double>(units) / to_seconds(window);
  const auto context = static_cast<uint32_t>(std::max(progress.position, 0)) / kShortContext;
  double& usual = usual_pace_[{decoding_.size(), static_cast<int>(std::bit_width(context))}];
  usual = std::max(usual * kFadePerWindow, pace);
  if (pace * kFactor >= usual) return std::nullopt;
  return fmt::format("decoding has slowed from {:.3g} to {:.3g} layers a second", usual, pace);
}

}  // namespace varve::recorder
