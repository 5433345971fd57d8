#include "server/chat/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "engine/seam/status.h"
#include "server/jinja/strings.h"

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

bool is_ascii(char byte) { return static_cast<uint8_t>(byte) < 0x80; }

// How many ASCII bytes the text starts with; eight are looked at at once.
size_t ascii_run(std::string_view text) {
  size_t run = 0;
  for (uint64_t word = 0; run + sizeof word <= text.size(); run += sizeof word) {
    std::memcpy(&word, text.data() + run, sizeof word);
    if ((word & 0x8080808080808080) != 0) break;
  }
  while (run < text.size() && is_ascii(text[run])) ++run;
  return run;
}

// In steps, because utf8proc_NFC() orders combining marks in quadratic time.
void append_composed(std::string_view text, std::string& out) {
  constexpr auto kOptions = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  std::vector<utf8proc_int32_t> points;
  while (!text.empty()) {
    utf8proc_int32_t point = 0;
    const auto length =
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), text.size(), &point);
    VARVE_CHECK(length > 0);
    text.remove_prefix(length);
    std::array<utf8proc_int32_t, 4> parts{};  // no canonical decomposition is longer
    const auto count = utf8proc_decompose_char(point, parts.data(), 4, kOptions, nullptr);
    VARVE_CHECK(count > 0 && count <= 4);
    points.insert(points.end(), parts.begin(), parts.begin() + count);
  }
  const auto order = [](int32_t point) { return utf8proc_get_property(point)->combining_class; };
  for (auto marks = points.begin(); marks != points.end();) {
    const auto end = std::find_if(marks, points.end(), [&](int32_t p) { return order(p) == 0; });
    if (end - marks > 1) std::ranges::stable_sort(marks, end, {}, order);
    marks = end == marks ? end + 1 : end;
  }
  const auto count = points.size();
  points.push_back(0);  // room for the terminator
  const auto bytes = utf8proc_reencode(points.data(), count, kOptions);
  VARVE_CHECK(bytes >= 0);
  out.append(reinterpret_cast<const char*>(points.data()), bytes);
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

std::string to_nfc(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  for (auto at = text.begin(); at != text.end();) {
    // ASCII is normal already, but marks may join its last character.
    auto from = std::find_if_not(at, text.end(), is_ascii);
    const auto to = std::find_if(from, text.end(), is_ascii);
    if (from != at) --from;
    out.append(at, from);
    append_composed({from, to}, out);
    at = to;
  }
  return out;
}

std::string_view trim(std::string_view text) { return jinja::strip_space(text); }

}  // namespace varve::chat
