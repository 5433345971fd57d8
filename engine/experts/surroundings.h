#pragma once

#include <functional>

#include "engine/memory/ledger.h"
#include "engine/model/program.h"
#include "engine/runtime/runtime.h"
#include "engine/wire/progress.h"

namespace varve::experts {

// What the tiers use of the engine.
struct Surroundings {
  Runtime& runtime;
  wire::ProgressWriter& progress;
  Duration stall_limit;
  Device& device;
  Ledger& vram;
  Ledger& pinned;
};

// Runs a program on the device and the CPU, and waits for both.
using RunProgram = std::function<Status(const Program&)>;

}  // namespace varve::experts
