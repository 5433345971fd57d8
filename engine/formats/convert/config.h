#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/formats/gguf/geometry.h"

namespace varve::convert {

// The part of a config.json that describes the text model.
const nlohmann::json& text_config(const nlohmann::json& config);

// Refuses a setting that the GGUF architecture cannot express. Of the n-gram table it gives only
// what config.json says: the rest is in the checkpoint's tensors.
Result<arch::Geometry> read_geometry(const nlohmann::json& config);

}  // namespace varve::convert
