#pragma once

#include <string>
#include <string_view>

namespace varve {

// `text` as one line that is safe on a terminal: control characters, Unicode's line separators and
// direction overrides, and bytes that are not UTF-8 become \n, \t, \r or \xNN.
std::string escape_for_log(std::string_view text);

}  // namespace varve
