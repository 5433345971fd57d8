#include "engine/protocol/help_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace varve {

std::string wrap_text(std::string_view text, size_t column, size_t width) {
  std::string lines;
  size_t end = column;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    if (end > column && end + 1 + word.size() > width) {
      lines += '\n' + std::string(column, ' ');
      end = column;
    } else if (end > column) {
      lines += ' ';
      ++end;
    }
    lines += word;
    end += word.size();
  }
  return lines + '\n';
}

std::string format_entries(std::span<const HelpEntry> entries, size_t width) {
  constexpr size_t kMargins = 4;  // before and after a term
  std::vector<std::string_view> headings;
  size_t column = 8;
  for (const HelpEntry& entry : entries) {
    if (std::ranges::count(headings, entry.heading) == 0) headings.push_back(entry.heading);
    // A longer term gets a line of its own.
    const size_t needed = entry.term.size() + kMargins;
    if (needed <= std::min<size_t>(width / 3, 30)) column = std::max(column, needed);
  }
  std::string text;
  for (const std::string_view heading : headings) {
    text += fmt::format("\n{}:\n", heading);
    for (const HelpEntry& entry : entries) {
      if (entry.heading != heading) continue;
      text += entry.term.size() + kMargins <= column
                  ? fmt::format("  {:{}}", entry.term, column - 2)
                  : fmt::format("  {}\n{:{}}", entry.term, "", column);
      text += wrap_text(entry.text, column, width);
    }
  }
  return text;
}

}  // namespace varve
