// What the engine's planner tells the server's commands, which may not use the engine itself.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/protocol/engine_options.h"
#include "engine/seam/status.h"

namespace varve {
namespace gguf {
struct ModelFile;
}

// What the engine would put on one device.
struct CardPlan {
  std::string text;
  uint64_t device_bytes = 0;
  uint64_t streamed_kv_bytes = 0;
  int64_t cached_experts = 0;
  std::string warning;  // if it would be slow
};

// Plans for one machine. It fails with `out_of_memory` if the model does not fit, and otherwise as
// the engine would at load.
using Planner =
    std::function<Result<std::vector<CardPlan>>(const EngineOptions&, const gguf::ModelFile&)>;

struct PackAdvice {
  std::string pack;  // empty if the GPU is too small for any
  std::string reason;
};

}  // namespace varve
