// The simulator's part of `varve replay`: runs what led up to a recorded incident again, with the
// whole server and engine. Start with rerun(). plan.h turns the recording into a scenario, and if
// that does not fail by itself, forcing.h adds faults that would give the same symptom. findings.h
// reports the outcome, beside that of replaying the recorded decisions.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sim/replay/plan.h"

namespace varve::replay {

inline constexpr uint64_t kRerunSeed = 1;

// One run of the whole server and engine in shape mode.
struct Pass {
  sim::Scenario scenario;
  std::optional<recorder::Incident> incident;  // the one like the recorded, or else the first
  bool is_same = false;                        // in kind, stage and way of ending
  std::string violation;                       // the first, if a checker failed
  // Medians over the completed requests.
  double first_token_s = 0;
  double answer_tok_s = 0;
};

struct Rerun {
  std::optional<recorder::Incident> recorded;  // the last
  std::vector<std::string> notes;
  Pass unforced;                // under the recorded conditions alone
  std::optional<Pass> forced;   // if those did not lead to the incident, and a fault did
  std::optional<Pass> changed;  // `unforced` under other options

  const Pass& nearest() const { return forced ? *forced : unforced; }
  // Whether the other options avert the incident; nothing unless it arose by itself.
  std::optional<bool> helps() const;
};

// `settings` are "KEY=VALUE". An error means that the recording gives no scenario.
Result<Rerun> rerun(const recorder::Recording& recording, const std::vector<std::string>& settings,
                    const std::function<void()>& heartbeat);

}  // namespace varve::replay
