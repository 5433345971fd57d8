// Whether a model runs and fits, from its headers alone.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/gguf/model_file.h"
#include "engine/options/options.h"
#include "engine/runtime/runtime.h"

namespace varve::hub {

struct ModelPaths {
  std::string path;    // of its first file
  std::string mtp;     // of the drafting layer, if the name brings one
  std::string mmproj;  // of the vision tower, likewise
};

// Makes the options name these files, unless they ask for another MTP layer or for none.
void use_model(const ModelPaths& model, EngineOptions& options);

// What the engine would put on one device.
struct CardPlan {
  std::string text;
  uint64_t device_bytes = 0;
  uint64_t streamed_kv_bytes = 0;
  int64_t cached_experts = 0;
  std::string warning;  // if it would be slow
};

// The engine's planner, for one machine. It fails with `out_of_memory` if the model does not fit,
// and otherwise as the engine would at load.
using Planner =
    std::function<Result<std::vector<CardPlan>>(const EngineOptions&, const gguf::ModelFile&)>;
// Looks at the machine that --device means. main.cpp hands this to the commands.
using MakePlanner = Result<Planner> (*)(Runtime&, const std::string& device);

struct Verdict {
  std::vector<std::string> warnings;
  std::vector<CardPlan> cards;        // none for a file that only goes with a model
  std::optional<std::string> misfit;  // why it does not fit
};

// Fails if the model cannot run. An optional file that it could not use is a warning, and is taken
// out of `model`.
Result<Verdict> examine(Runtime& runtime, FileSystem& files, ModelPaths& model,
                        const Options& options, const Planner& planner);

}  // namespace varve::hub
