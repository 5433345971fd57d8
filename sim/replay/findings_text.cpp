#include <algorithm>

#include "engine/seam/log_text.h"
#include "sim/replay/findings.h"

namespace varve::replay {
namespace {

constexpr size_t kLongestShown = 2000;
constexpr int64_t kShownBeforeADifference = 160;

// A recording comes from somebody else, so its text must not drive the terminal.
template <class... Args>
void say(std::string& text, fmt::format_string<Args...> format, Args&&... args) {
  const std::string line = fmt::vformat(format, fmt::make_format_args(args...));
  text += escape_for_log(line.substr(0, kLongestShown)) +
          (line.size() > kLongestShown ? "...\n" : "\n");
}

void say_comparison(std::string& text, std::string_view process, const wire::Comparison& result) {
  say(text, "{} of the {}'s {} decisions were made again.", result.matched, process,
      result.decisions);
  if (!result.divergence) return;
  const wire::Divergence& divergence = *result.divergence;
  say(text,
      "The first difference is at its event {}, at {:.3f} s. What would have followed it was not "
      "recorded.",
      divergence.event_number, to_seconds(divergence.when));
  say(text, "  event:    {}", divergence.event);
  const std::string& recorded = divergence.recorded;
  const auto alike = std::ranges::mismatch(recorded, divergence.replayed).in1 - recorded.begin();
  const auto skipped = static_cast<size_t>(std::max(alike - kShownBeforeADifference, 0L));
  say(text, "  recorded: {}{}", skipped > 0 ? "..." : "", recorded.substr(skipped));
  say(text, "  replayed: {}{}", skipped > 0 ? "..." : "", divergence.replayed.substr(skipped));
}

std::string outcome_of(const Pass& pass) {
  std::string text =
      pass.incident ? pass.incident->kind + ": " + pass.incident->message : "no incident";
  if (pass.answer_tok_s > 0) {
    text += fmt::format("; {:.3g} s to a first token, then {:.3g} tok/s", pass.first_token_s,
                        pass.answer_tok_s);
  }
  return pass.violation.empty() ? text : text + "; a checker failed: " + pass.violation;
}

void say_cause(std::string& text, const Rerun& rerun) {
  if (!rerun.recorded) return;
  if (rerun.unforced.is_same) {
    say(text, "The same incident arises by itself, so its cause is in the scenario.");
  } else if (rerun.forced) {
    say(text, "  With {} forced: {}", faults::info(rerun.forced->scenario.faults.back().kind).name,
        outcome_of(*rerun.forced));
    say(text,
        "The same incident is reached only by force. As far as the simulation can tell, its cause "
        "lies below the seam, in a kernel, a driver or the system, or in text, which is not "
        "recorded.");
  } else {
    say(text, "The incident is not reached, by itself or by any fault that fits it.");
  }
}

void say_verdict(std::string& text, const Rerun& rerun) {
  if (!rerun.changed) return;
  say(text, "With the changed options, modelled and with nothing forced: {}",
      outcome_of(*rerun.changed));
  if (const std::optional<bool> helps = rerun.helps()) {
    say(text, "In the model, that would {}have helped.", *helps ? "" : "not ");
  } else if (rerun.recorded) {
    say(text,
        "No verdict on the incident: it does not arise by itself, so no option can avert it here.");
  }
}

}  // namespace

std::string describe_recording(const recorder::Recording& recording) {
  const recorder::Header& header = recording.header;
  std::string text;
  say(text, "varve {} on {}, {:.1f} s", header.varve,
      header.device.empty() ? "no device yet" : header.device,
      to_seconds(recording.end - recording.start));
  for (const auto& [name, value] : header.system) say(text, "  {}: {}", name, value);
  if (!recording.damage.empty()) say(text, "Read only as far as {}", recording.damage);
  for (const recorder::Incident& incident : incidents_in(recording)) {
    say(text, "At {:.3f} s, {}: {}", to_seconds(incident.time - recording.start), incident.kind,
        incident.message);
  }
  // That of the last incident, or else of the request for the recording.
  const recorder::Evidence* shown = nullptr;
  for (const recorder::Evidence& evidence : recording.evidence) {
    if (shown == nullptr || evidence.kind != "request") shown = &evidence;
  }
  if (shown == nullptr) return text;
  say(text, "  {}", describe(*shown));
  if (!shown->engine.stacks.empty()) {
    say(text, "  Of {} stacks, the first: {}", shown->engine.stacks.size(),
        shown->engine.stacks.front());
  }
  return text;
}

std::string describe_decisions(const Findings& findings) {
  std::string text;
  say_comparison(text, "server", findings.server);
  say_comparison(text, "engine", findings.engine);
  if (!findings.engine.damage.empty()) say(text, "Read only as far as {}", findings.engine.damage);
  return text;
}

std::string describe_rerun(const Result<Rerun>& rerun) {
  std::string text;
  if (!rerun.ok()) {
    say(text, "It cannot be run again in shape mode: {}", rerun.error().message);
    return text;
  }
  say(text,
      "In shape mode on the profile {}, with the recorded options, memory, and requests' lengths "
      "and "
      "times. Durations, tokens, routing and drafts are modelled, no longer recorded.",
      rerun->unforced.scenario.profile);
  for (const std::string& note : rerun->notes) say(text, "  Note: {}", note);
  say(text, "  With nothing forced: {}", outcome_of(rerun->unforced));
  say_cause(text, *rerun);
  say_verdict(text, *rerun);
  return text;
}

}  // namespace varve::replay
