// Reads a grammar in Lark's syntax, which OpenAI's custom tools use.
#pragma once

#include <string>
#include <string_view>

#include "engine/seam/status.h"

namespace varve::schema {

// A regular expression for its rule `start`, without anchors. So no rule may lead back to itself.
// The error names what stands in the way.
Result<std::string> lark_to_pattern(std::string_view grammar);
size_t most_pattern_bytes(std::string_view grammar);

}  // namespace varve::schema
