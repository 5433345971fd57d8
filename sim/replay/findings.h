// What `varve replay` has found, and how it is told.
#pragma once

#include <optional>
#include <string>

#include "engine/schedule/journal_replay.h"
#include "sim/replay/rerun.h"

namespace varve::replay {

struct Findings {
  wire::Comparison server;
  journal::EngineReplay engine;
  std::optional<recorder::Incident> incident;  // the one that is examined
  std::optional<Result<Rerun>> rerun;

  bool diverges() const { return server.divergence || engine.divergence; }
};

// For people, in lines that are safe on a terminal.
std::string describe_recording(const recorder::Recording& recording,
                               const std::optional<recorder::Incident>& examined);
std::string describe_decisions(const Findings& findings);
std::string describe_rerun(const Result<Rerun>& rerun);

// "ram-taken", "stream-stall" or "--watchdog-s 2".
std::string name_of(const Cause& cause);

// As `varve replay --json` prints it.
std::string to_json(const recorder::Recording& recording, const Findings& findings);

}  // namespace varve::replay
