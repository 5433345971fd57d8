#pragma once

#include <string_view>

#include "engine/seam/status.h"

namespace varve::gguf {

// Succeeds if a file that starts with these bytes is GGUF that we read; otherwise says what it is.
Status check_signature(std::string_view start);

}  // namespace varve::gguf
