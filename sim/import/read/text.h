#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/seam/status.h"

namespace varve::importer {

// A file as an editor, a shell or a browser saved it, as plain lines that end in LF. It may be
// UTF-8 or UTF-16 and have terminal colours, any line ends and no-break spaces. Binary data is
// refused.
Result<std::string> plain_text(std::string_view bytes);

std::vector<std::string_view> lines_of(std::string_view text);

}  // namespace varve::importer
