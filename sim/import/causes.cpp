#include "sim/import/causes.h"

#include <algorithm>

namespace varve::importer {
namespace {

using faults::Fault;
using faults::Kind;
using faults::Trigger;

constexpr int64_t kLayers = 48;
constexpr double kOperationsInAStep = 1500;
constexpr Duration kSlowStretch = 10s;
// The simulated prompt's pieces end a few tokens from where the logged ones did.
constexpr int64_t kPositionSlack = 64;

Trigger place_of(const Entry& entry, const Planned& planned) {
  const Failure& failure = *entry.failure;
  Trigger trigger{.at = planned.at, .stage = failure.stage};
  if (failure.layer < kLayers) trigger.layer = failure.layer.value_or(-1);
  const int64_t generated = entry.request ? entry.request->generated.value_or(0) : 0;
  if (failure.symptom == Symptom::non_finite && failure.stage != "decode") {
    trigger.stage.clear();
  } else if (failure.stage == "decode" && failure.position) {
    trigger.position = std::min(*failure.position, planned.prompt_tokens + planned.max_tokens - 2);
  } else if (failure.stage == "decode" && generated > 0) {
    trigger.position = planned.prompt_tokens + generated;
  } else if (failure.stage == "prefill" && failure.position > planned.reused + kPositionSlack) {
    trigger.position = *failure.position - kPositionSlack;
  }
  return trigger;
}

// The last rate at which an answer still moved, if that is less than half of its first.
std::optional<double> slowed_rate(const Entry& entry) {
  if (!entry.request) return std::nullopt;
  const std::vector<double>& rates = entry.request->decode_rates;
  const auto last =
      std::find_if(rates.rbegin(), rates.rend(), [](double rate) { return rate > 0; });
  if (last == rates.rend() || *last * 2 > rates.front()) return std::nullopt;
  return *last;
}

Fault slowdown_before(Trigger trigger, double rate) {
  trigger.layer = -1;
  trigger.position = std::max<int32_t>(0, trigger.position - rate * to_seconds(kSlowStretch));
  return {Kind::device_slow, trigger, kSlowStretch, from_seconds(1 / rate / kOperationsInAStep)};
}

std::vector<std::vector<Kind>> kinds_for(Symptom symptom) {
  using enum Kind;
  switch (symptom) {
    case Symptom::stall:
      return {{stream_stall}, {engine_hang}, {ram_taken, stream_stall}, {engine_stop}};
    case Symptom::stuck_gpu:
      return {{stream_stuck}, {stream_stall}, {device_lost}};
    // varve outlives the allocation itself, so the exit that followed it is a fault of its own.
    case Symptom::graph_out_of_memory:
      return {{graph_fails, engine_exit}, {vram_taken, engine_exit}};
    case Symptom::out_of_memory:
      return {{vram_taken, engine_exit}, {ram_taken, engine_exit}, {bad_alloc}};
    case Symptom::silence:
      return {{engine_hang}, {stream_stall}, {engine_stop}};
    case Symptom::non_finite:
      return {{non_finite_logits}};
    case Symptom::device_error:
      return {{device_lost}, {engine_crash}};
    case Symptom::killed:
      return {{oom_kill}, {ram_taken, oom_kill}};
    case Symptom::crash:
      return {{engine_crash}};
    case Symptom::exit:
      break;
  }
  return {{engine_exit}, {engine_crash}, {oom_kill}, {device_lost}};
}

Fault fault_of(Kind kind, const Trigger& place) {
  if (kind == Kind::graph_fails) return {kind};
  if (kind == Kind::ram_taken || kind == Kind::vram_taken) return {kind, {.at = place.at}, 60s};
  Fault fault{kind, place};
  // A process makes its calls for a whole graph or chunk, and not for each layer.
  if (faults::info(kind).occasion.starts_with("engine")) fault.trigger.layer = -1;
  return fault;
}

}  // namespace

std::string Cause::name() const {
  std::string text;
  for (const Fault& fault : faults) {
    text += fmt::format("{}{}", text.empty() ? "" : " + ", faults::info(fault.kind).name);
  }
  return text;
}

std::vector<Cause> causes_of(const Entry& entry, const Planned& planned) {
  const Trigger place = place_of(entry, planned);
  const std::optional<double> slowed = slowed_rate(entry);
  std::vector<Cause> causes;
  for (const std::vector<Kind>& kinds : kinds_for(entry.failure->symptom)) {
    Cause& cause = causes.emplace_back();
    if (slowed && place.position > 0) cause.faults.push_back(slowdown_before(place, *slowed));
    for (const Kind kind : kinds) cause.faults.push_back(fault_of(kind, place));
  }
  return causes;
}

}  // namespace varve::importer
