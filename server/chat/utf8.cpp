#include "server/chat/utf8.h"

#include <array>
#include <cstdint>

namespace varve::chat {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

// 0 for a byte that starts no character.
size_t character_length(uint8_t lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  if (lead < 0xE0) return 2;
  return lead < 0xF0 ? 3 : 4;
}

// The second byte's range rules out overlong forms, surrogates and all past U+10FFFF.
bool continues(std::string_view partial, uint8_t byte) {
  if (byte < 0x80 || byte > 0xBF) return false;
  if (partial.size() > 1) return true;
  switch (static_cast<uint8_t>(partial[0])) {
    case 0xE0:
      return byte >= 0xA0;
    case 0xED:
      return byte <= 0x9F;
    case 0xF0:
      return byte >= 0x90;
    case 0xF4:
      return byte <= 0x8F;
    default:
      return true;
  }
}

// clang-format off
constexpr std::array<std::string_view, 29> kSpaces = {
    " ", "\n", "\t", "\r", "\v", "\f", "\x1c", "\x1d", "\x1e", "\x1f", "\u0085", "\u00a0", "\u1680",
    "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006", "\u2007", "\u2008",
    "\u2009", "\u200a", "\u2028", "\u2029", "\u202f", "\u205f", "\u3000"};
// clang-format on

size_t leading_space(std::string_view text) {
  for (const std::string_view space : kSpaces) {
    if (text.starts_with(space)) return space.size();
  }
  return 0;
}

size_t trailing_space(std::string_view text) {
  for (const std::string_view space : kSpaces) {
    if (text.ends_with(space)) return space.size();
  }
  return 0;
}

}  // namespace

std::string Utf8Repair::feed(std::string_view bytes) {
  std::string valid;
  valid.reserve(bytes.size());
  for (const char byte : bytes) {
    if (!partial_.empty() && !continues(partial_, byte)) valid += flush();
    if (partial_.empty() && character_length(byte) == 1) {
      valid += byte;
      continue;
    }
    partial_ += byte;
    const size_t length = character_length(partial_[0]);
    if (length == 0) {
      valid += flush();
    } else if (partial_.size() == length) {
      valid += partial_;
      partial_.clear();
    }
  }
  return valid;
}

std::string Utf8Repair::flush() {
  if (partial_.empty()) return {};
  partial_.clear();
  return std::string(kReplacement);
}

std::string repair_utf8(std::string_view bytes) {
  Utf8Repair repair;
  std::string valid = repair.feed(bytes);
  valid += repair.flush();
  return valid;
}

std::string_view trim(std::string_view text) {
  while (const size_t length = leading_space(text)) text.remove_prefix(length);
  while (const size_t length = trailing_space(text)) text.remove_suffix(length);
  return text;
}

}  // namespace varve::chat
