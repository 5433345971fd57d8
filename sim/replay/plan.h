#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/recorder/summary.h"
#include "sim/run/models.h"

namespace varve::replay {

struct TurnPlace {
  size_t client = 0;
  size_t turn = 0;
};

// What led up to an incident, as a scenario in shape mode. It forces no failure.
struct Plan {
  sim::Scenario scenario;
  std::vector<std::string> notes;  // what it assumes or leaves out
  std::vector<TurnPlace> unfinished;
  // The request on which the engine was working, and how many tokens that engine had made for it.
  std::optional<TurnPlace> culprit;
  int64_t culprit_tokens = 0;
};

// An error means that no scenario can stand for the recorded model.
Result<Plan> plan_rerun(const recorder::Recording& recording, const recorder::Incident& incident,
                        sim::Models& models);

}  // namespace varve::replay
