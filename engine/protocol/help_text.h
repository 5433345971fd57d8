// Lays out --help: options under their headings, wrapped to the terminal's width.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace varve {

struct HelpEntry {
  std::string heading;
  std::string term;  // "--port N"
  std::string text;
};

// `text` in lines of at most `width`, of which the first begins at `column` and the others are
// indented to it. A longer word stays whole.
std::string wrap_text(std::string_view text, size_t column, size_t width);

// Headings stand in the order of their first entries.
std::string format_entries(std::span<const HelpEntry> entries, size_t width);

}  // namespace varve
