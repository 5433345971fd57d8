#include "sim/run/probes.h"

#include <algorithm>
#include <array>

namespace varve::sim {
namespace {

struct Probe {
  std::string_view name;
  std::string_view log_words;                       // reached if a line has these,
  std::string_view health;                          // if /health said this,
  bool (*request)(const EngineRequest&) = nullptr;  // or if this holds of a request
};

struct Drafts {
  int32_t accepted = 0;
  int32_t rejected = 0;
};

Drafts drafts(const EngineRequest& request, bool from_mtp = false) {
  Drafts sum;
  for (const wire::Token& token : request.tokens) {
    if (token.drafts_from_mtp != from_mtp) continue;
    sum.accepted += token.drafts_accepted;
    sum.rejected += token.drafts_tried - token.drafts_accepted;
  }
  return sum;
}

Drafts mtp_drafts(const EngineRequest& request) { return drafts(request, true); }

bool reuses_a_picture(const EngineRequest& request) {
  const std::vector<wire::Picture>& pictures = request.submit.pictures;
  return !pictures.empty() && request.reused_tokens > pictures.front().position;
}

// Where in the answer the engine began to close the reasoning, although its limit had not run out.
std::optional<int64_t> end_token_in_reasoning(const EngineRequest& request) {
  const auto token = std::ranges::find_if(request.tokens, &wire::Token::ends_reasoning);
  const int64_t index = token - request.tokens.begin();
  if (token == request.tokens.end() || index >= request.submit.reasoning.tokens)
    return std::nullopt;
  return index;
}

constexpr std::array kProbes = {
    Probe{"resumed-mid-answer", "", "", [](const EngineRequest& r) { return r.resumed_at > 0; }},
    Probe{"safe-mode", "", "", [](const EngineRequest& r) { return r.safe_mode; }},
    Probe{"prefix-reused", "", "", [](const EngineRequest& r) { return r.reused_tokens > 0; }},
    Probe{"picture-encoded", "encoded a picture"},
    Probe{"picture-reused", "", "", reuses_a_picture},
    Probe{"picture-after-restart", "", "",
          [](const EngineRequest& r) { return r.resumed_at > 0 && !r.submit.pictures.empty(); }},
    Probe{"restored-from-ram", " from RAM, copied"},
    Probe{"restored-from-disk", " from disk, copied"},
    Probe{"session-saved", "saved to its session file"},
    Probe{"session-restored", "restored from its session file"},
    Probe{"kv-streamed", " tokens resident"},
    Probe{"waited-for-pages", "after waiting for KV pages"},
    Probe{"chunk-interrupted", "interrupts a longer prompt"},
    Probe{
        "infill-sampler", "", "",
        [](const EngineRequest& r) { return r.submit.sampling.for_infill && r.tokens.size() > 1; }},
    Probe{"draft-accepted", "", "", [](const EngineRequest& r) { return drafts(r).accepted > 0; }},
    Probe{"draft-rejected", "", "", [](const EngineRequest& r) { return drafts(r).rejected > 0; }},
    Probe{"mtp-accepted", "", "",
          [](const EngineRequest& r) { return mtp_drafts(r).accepted > 0; }},
    Probe{"mtp-rejected", "", "",
          [](const EngineRequest& r) { return mtp_drafts(r).rejected > 0; }},
    Probe{"mtp-accepted-after-reuse", "", "",
          [](const EngineRequest& r) { return r.reused_tokens > 0 && mtp_drafts(r).accepted > 0; }},
    Probe{"token-after-cancel", "", "",
          [](const EngineRequest& r) { return r.tokens_after_cancel > 0; }},
    Probe{"stop-string", "", "",
          [](const EngineRequest& r) {
            return !r.tokens.empty() && r.tokens.back().finish == wire::Finish::stop_string;
          }},
    Probe{"end-token-in-reasoning", "", "",
          [](const EngineRequest& r) { return end_token_in_reasoning(r).has_value(); }},
    Probe{"resumed-after-end-token", "", "",
          [](const EngineRequest& r) {
            return end_token_in_reasoning(r).value_or(INT32_MAX) < r.resumed_at;
          }},
    Probe{"failed-in-safe-mode", "the last time in safe mode"},
    Probe{"prompt-refused-for-a-while", "so it is refused"},
    Probe{"prompt-too-long", "prompt is too long"},
    Probe{"overloaded", "the server is overloaded"},
    Probe{"no-working-engine", "there is no working engine"},
    Probe{"watchdog-kill", "the engine completed nothing"},
    Probe{"engine-last-word", "the engine reported: "},
    Probe{"sigkill-after-sigterm", "sending SIGKILL"},
    Probe{"planned-again", "planning again"},
    Probe{"decoded-without-a-graph", "decoding without a graph"},
    Probe{"spare-slots-returned", "the expert cache returns "},
    Probe{"expert-cache-shrunk", "free VRAM has fallen"},
    Probe{"split-by-peer-access", " goes by peer access"},
    Probe{"split-through-ram", " goes through RAM"},
    Probe{"split-peer-access-broken", "so peer access is not used"},
    Probe{"split-card-failed", "the engine reported: GPU "},
    Probe{"cache-disk-failed", "conversation cache on disk: "},
    Probe{"cache-disk-allowance-spent", " MiB for the day"},
    Probe{"cache-folder-made-again", "has been made again"},
    Probe{"touched-model-served-on", "holds the same weights"},
    Probe{"changed-model-refused", "has changed since the server started"},
    Probe{"non-finite-run-again", "it will run again alone"},
    Probe{"exception-in-a-handler", "failed in the server: "},
    Probe{"drain-ran-out", "failed: the server is shutting down"},
    Probe{"health-degraded", "", "degraded"},
    Probe{"health-stalled", "", "stalled"},
    Probe{"health-restarting", "", "restarting"},
    Probe{"health-stuck", "", "stuck"},
    Probe{"health-unloaded", "", "unloaded"},
    Probe{"health-draining", "", "draining"},
};

bool is_reached(const Probe& probe, const History& history) {
  if (probe.request != nullptr) {
    return std::ranges::any_of(history.requests,
                               [&](const auto& entry) { return probe.request(entry.second); });
  }
  if (!probe.health.empty()) {
    return std::ranges::find(history.health, probe.health, &HealthReading::status) !=
           history.health.end();
  }
  return history.logged(probe.log_words);
}

}  // namespace

std::vector<std::string> probe_names() {
  std::vector<std::string> names;
  names.reserve(kProbes.size() + faults::kKinds);
  for (const Probe& probe : kProbes) names.emplace_back(probe.name);
  for (const faults::KindInfo& row : faults::catalogue()) names.emplace_back(row.name);
  return names;
}

std::vector<std::string> probes_reached(const History& history) {
  std::vector<std::string> names;
  for (const Probe& probe : kProbes) {
    if (is_reached(probe, history)) names.emplace_back(probe.name);
  }
  for (const faults::KindInfo& row : faults::catalogue()) {
    if (history.fired(row.kind, Duration::zero(), kNever)) names.emplace_back(row.name);
  }
  return names;
}

}  // namespace varve::sim
