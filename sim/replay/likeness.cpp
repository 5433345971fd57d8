#include "sim/replay/likeness.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "sim/replay/facts.h"
#include "sim/runtime/process.h"

namespace varve::replay {
namespace {

using recorder::Incident;

// The catalogue has one fault for all the signals of a crash.
auto ending_of(const Incident& incident) {
  const int signal = incident.status.value_or(ExitStatus()).signal;
  return std::pair(signal != 0, signal == sim::kSigKill);
}

ErrorCode complaint_of(const Incident& incident) {
  return incident.kind == "fatal" && incident.last_word ? incident.last_word->code
                                                        : ErrorCode::internal;
}

// How a silence would have ended is not known.
bool is_of_its_kind(const Incident& recorded, const Incident& simulated) {
  if (recorded.kind == recorder::kSilence) {
    return simulated.kind == "stall" || complaint_of(simulated) == ErrorCode::timed_out;
  }
  return recorded.kind == simulated.kind && complaint_of(recorded) == complaint_of(simulated);
}

bool ends_alike(const Incident& recorded, const Incident& simulated) {
  return recorded.kind == recorder::kSilence || !recorded.status ||
         ending_of(recorded) == ending_of(simulated);
}

bool has_busy_stream(const recorder::Evidence& evidence) {
  return std::ranges::any_of(evidence.reading.streams, [](const wire::StreamState& stream) {
    return stream.submitted > stream.completed;
  });
}

struct TickCounter {
  void on(const supervisor::event::Tick& tick) {
    if (now < from) return;
    ++ticks;
    ++waiting_for[tick.progress.waiting_for];
    ++layers[tick.progress.layer];
  }

  Instant from;
  Instant now;
  double ticks = 0;
  std::map<std::string, double> waiting_for;
  std::map<int32_t, double> layers;
};

}  // namespace

bool is_same_incident(const Incident& recorded, const Incident& simulated) {
  return is_of_its_kind(recorded, simulated) && recorded.place.stage == simulated.place.stage &&
         ends_alike(recorded, simulated);
}

double symptom_distance(const Symptom& recorded, const Symptom& simulated) {
  const Incident& ours = recorded.incident;
  const Incident& theirs = simulated.incident;
  double distance = 0;
  if (!is_of_its_kind(ours, theirs)) distance += 4;
  if (ours.place.stage != theirs.place.stage) distance += 2;
  if (!ends_alike(ours, theirs)) distance += 2;
  // The engine would have given up on its device before the recorded silence was over.
  const bool ended_sooner = theirs.time - theirs.last_news + 1s < ours.time - ours.last_news;
  if (ours.kind == recorder::kSilence && ended_sooner) distance += 2;
  // A death can come at any moment, so what the engine then did says nothing of it.
  if (ours.kind == "exit") return distance;
  if (ours.place.waiting_for != theirs.place.waiting_for) distance += 0.5;
  if (!recorded.evidence || !simulated.evidence) return distance;
  if (has_busy_stream(*recorded.evidence) != has_busy_stream(*simulated.evidence)) distance += 0.25;
  const bool was_stopped = is_stopped(recorded.evidence->engine);
  if (was_stopped != is_stopped(simulated.evidence->engine)) distance += was_stopped ? 3 : 1;
  return distance;
}

Whereabouts whereabouts_in(const recorder::Recording& recording, Instant from, Instant to) {
  TickCounter counter{from};
  for_each_event(recording, counter, to);
  Whereabouts found{std::move(counter.waiting_for)};
  for (auto& [what, share] : found.waiting_for) share /= counter.ticks;
  for (const auto& [layer, ticks] : counter.layers) {
    found.in_one_layer = std::max(found.in_one_layer, ticks / counter.ticks);
  }
  return found;
}

double whereabouts_distance(const Whereabouts& recorded, const Whereabouts& simulated) {
  if (recorded.waiting_for.empty()) return 0;
  double shared = 0;
  for (const auto& [what, share] : recorded.waiting_for) {
    const auto found = simulated.waiting_for.find(what);
    if (found != simulated.waiting_for.end()) shared += std::min(share, found->second);
  }
  return 1 - shared + std::abs(recorded.in_one_layer - simulated.in_one_layer) / 2;
}

}  // namespace varve::replay
