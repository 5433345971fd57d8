// Tells those who come with llama.cpp's flags what varve has in their place.
#pragma once

#include <string>
#include <vector>

#include "engine/seam/status.h"

namespace varve::config {

// Fails if some of `words` are such flags, with one message for all of them.
Status refuse_llama_flags(const std::vector<std::string>& words);

}  // namespace varve::config
