#pragma once

#include <memory>

#include "engine/model/model.h"

namespace varve {

// Builds the architecture that the file names, and checks that its tensors are those it needs.
Result<std::unique_ptr<Model>> make_model(const ModelSetup& setup);

}  // namespace varve
