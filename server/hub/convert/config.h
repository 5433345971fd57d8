#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/gguf/geometry.h"

namespace varve::hub {

// The part of a config.json that describes the text model.
const nlohmann::json& text_config(const nlohmann::json& config);

// Refuses a setting that the GGUF architecture cannot express. Of the n-gram table it gives only
// what config.json says: the rest is in the checkpoint's tensors.
Result<layout::Geometry> read_geometry(const nlohmann::json& config);

}  // namespace varve::hub
