#include "engine/protocol/text.h"

#include <fmt/core.h>

#include <cstdint>
#include <cstring>

namespace varve {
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

// How many ASCII bytes the text starts with; eight are looked at at once.
size_t ascii_run(std::string_view text) {
  size_t run = 0;
  for (uint64_t word = 0; run + sizeof word <= text.size(); run += sizeof word) {
    std::memcpy(&word, text.data() + run, sizeof word);
    if ((word & 0x8080808080808080) != 0) break;
  }
  while (run < text.size() && static_cast<uint8_t>(text[run]) < 0x80) ++run;
  return run;
}

}  // namespace

std::string Utf8Repair::feed(std::string_view bytes) {
  std::string valid;
  valid.reserve(bytes.size());
  while (!bytes.empty()) {
    const char byte = bytes[0];
    if (!partial_.empty() && !continues(partial_, byte)) valid += flush();
    if (const size_t run = ascii_run(bytes); run > 0) {
      valid += bytes.substr(0, run);
      bytes.remove_prefix(run);
      continue;
    }
    bytes.remove_prefix(1);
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

std::string quote_json(std::string_view text) {
  std::string out = "\"";
  out.reserve(text.size() + 2);
  for (const char byte : text) append_json_escaped(byte, out);
  out += '"';
  return out;
}

void append_json_escaped(char byte, std::string& out) {
  constexpr std::string_view kSpecial = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  if (static_cast<uint8_t>(byte) >= 0x20 && byte != '"' && byte != '\\') {
    out += byte;
  } else if (const size_t special = kSpecial.find(byte); special != std::string_view::npos) {
    out += {'\\', kLetters[special]};
  } else {
    out += fmt::format("\\u{:04x}", static_cast<int>(byte));
  }
}

}  // namespace varve
