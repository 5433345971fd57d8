// Whether a model runs and fits, from its headers alone.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/formats/gguf/model_file.h"
#include "engine/protocol/options.h"
#include "engine/protocol/planning.h"
#include "engine/seam/runtime.h"

namespace varve::hub {

struct ModelPaths {
  std::string path;    // of its first file
  std::string mtp;     // of the drafting layer, if the name brings one
  std::string mmproj;  // of the vision tower, likewise
};

// Makes the options name these files, unless they ask for another MTP layer or for none.
void use_model(const ModelPaths& model, EngineOptions& options);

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
