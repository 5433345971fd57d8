#include "engine/protocol/json_writer.h"

#include "engine/seam/log_text.h"

namespace varve::wire {

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  while (true) {
    const size_t line_end = text.find('\n');
    for (const char letter : escape_for_log(text.substr(0, line_end))) {
      if (letter == '"' || letter == '\\') quoted += '\\';
      quoted += letter;
    }
    if (line_end == std::string_view::npos) return quoted + '"';
    quoted += "\\n";
    text.remove_prefix(line_end + 1);
  }
}

}  // namespace varve::wire
