#pragma once

#include "engine/formats/gguf/geometry.h"
#include "engine/protocol/field.h"

namespace varve::convert {

// The part of a config.json that describes the text model.
Field text_config(const Field& config);

// Refuses a setting that the GGUF architecture cannot express. Of the n-gram table it gives only
// what config.json says: the rest is in the checkpoint's tensors.
Result<arch::Geometry> read_geometry(const Field& config);

}  // namespace varve::convert
