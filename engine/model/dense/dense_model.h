#pragma once

#include <memory>

#include "engine/model/model.h"

namespace varve {

// The architectures `llama` and `qwen3`: attention and a gated feed-forward block in every layer.
Result<std::unique_ptr<Model>> make_dense_model(const ModelSetup& setup);

}  // namespace varve
