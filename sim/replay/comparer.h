// Simulates scenarios, each once, and holds them against one recorded incident.
#pragma once

#include <map>

#include "sim/replay/likeness.h"
#include "sim/replay/pace.h"
#include "sim/replay/rerun.h"
#include "sim/run/simulation.h"

namespace varve::replay {

class Comparer {
 public:
  Comparer(const recorder::Recording& recording, const std::optional<recorder::Incident>& incident,
           sim::Models& models, const std::function<void()>& heartbeat);

  // The run lasts as long as this object.
  Result<const sim::Run*> run(const sim::Scenario& scenario);
  Result<Pass> pass(const sim::Scenario& scenario);

  Pace pace;  // what passes are held against

 private:
  void compare_slowdown(const sim::History& history, const recorder::Recording& simulated,
                        Pass& pass) const;

  const recorder::Recording& recording_;
  std::optional<Symptom> symptom_;
  sim::Models& models_;
  sim::Hooks hooks_;
  std::map<std::string, sim::Run> runs_;  // by their scenarios' JSON
};

}  // namespace varve::replay
