#include "engine/seam/log_text.h"

#include <fmt/core.h>

#include <array>
#include <bit>

namespace varve {
namespace {

bool is_printable(char32_t code) {
  const bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
  const bool changes_layout =
      (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return !control && !changes_layout && !surrogate && code <= 0x10FFFF;
}

// The length in bytes of the printable character that begins `text`, or 0.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return is_printable(lead) ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7FU >> length);
  for (const char letter : text.substr(1, length - 1)) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte >> 6 != 2) return 0;
    code = code << 6 | (byte & 0x3FU);
  }
  static constexpr std::array<char32_t, 3> kSmallest = {0x80, 0x800, 0x10000};
  return code >= kSmallest[length - 2] && is_printable(code) ? length : 0;
}

std::string escape_byte(char letter) {
  if (letter == '\n') return "\\n";
  if (letter == '\t') return "\\t";
  if (letter == '\r') return "\\r";
  return fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
}

}  // namespace

std::string escape_for_log(std::string_view text) {
  std::string escaped;
  escaped.reserve(text.size());
  while (!text.empty()) {
    if (const size_t length = printable_length(text); length > 0) {
      escaped += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      escaped += escape_byte(text[0]);
      text.remove_prefix(1);
    }
  }
  return escaped;
}

}  // namespace varve
