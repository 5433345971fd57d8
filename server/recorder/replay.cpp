#include "server/recorder/replay.h"

#include <algorithm>
#include <array>

#include "engine/options/options.h"
#include "server/supervisor/decide.h"

namespace varve::recorder {
namespace {

using supervisor::State;

constexpr std::array<std::string_view, 7> kPolicyOptions = {
    "watchdog-s", "min-progress-rate", "crawl-s",     "engine-wait-s",
    "drain-s",    "idle-unload-s",     "max-requests"};

void tally(const Step& step, ReplayResult& result) {
  if (result.events++ == 0) result.start = step.event.time;
  result.span = step.event.time - result.start;
  result.decisions += std::ssize(step.decisions);
  for (const supervisor::Decision& decision : step.decisions) {
    if (const auto* incident = std::get_if<supervisor::decision::Incident>(&decision)) {
      result.incidents.push_back(incident->failure);
    }
  }
}

void compare(std::string event, std::string recorded, std::string replayed, ReplayResult& result) {
  if (result.divergence || recorded == replayed) return;
  result.divergence = {result.events, result.span, std::move(event), std::move(recorded),
                       std::move(replayed)};
}

}  // namespace

ReplayResult replay(const Recording& recording, const std::optional<supervisor::Policy>& policy) {
  ReplayResult result;
  State state = recording.segments.front().state;
  if (policy) state.policy = *policy;
  for (const Segment& segment : recording.segments) {
    // Another policy leads to another state, even while the decisions are the same.
    if (!policy) compare(R"({"snapshot":{}})", gist(segment.state), gist(state), result);
    for (const Step& step : segment.steps) {
      tally(step, result);
      if (result.divergence) continue;
      compare(gist(step.event), gist(step.decisions), gist(decide(state, step.event)), result);
      if (!result.divergence) result.matched = result.decisions;
    }
  }
  return result;
}

Result<supervisor::Policy> changed_policy(const Recording& recording,
                                          const std::vector<std::string>& assignments) {
  Options options;
  for (const auto& [name, value] : recording.header.options) {
    if (std::ranges::count(kPolicyOptions, name) > 0) VARVE_TRY(set_option(options, name, value));
  }
  for (const std::string& assignment : assignments) {
    VARVE_TRY(set_option(options, assignment));
    std::string name = assignment.substr(0, assignment.find('='));
    std::ranges::replace(name, '_', '-');
    if (std::ranges::count(kPolicyOptions, name) > 0) continue;
    return make_error(ErrorCode::unsupported,
                      "no recorded decision depends on {}, so a replay cannot say what it changes",
                      name);
  }
  return supervisor::make_policy(options.server);
}

}  // namespace varve::recorder
