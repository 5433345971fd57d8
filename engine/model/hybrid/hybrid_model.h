#pragma once

#include <memory>

#include "engine/model/model.h"

namespace varve {

// The architectures `qwen35`, `qwen35moe` and `qwen4exp`, in which most layers have a gated delta
// net in the place of attention.
Result<std::unique_ptr<Model>> make_hybrid_model(const ModelSetup& setup);

}  // namespace varve
