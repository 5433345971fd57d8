#include "server/chat/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "engine/seam/status.h"
#include "server/jinja/strings.h"

namespace varve::chat {
namespace {

bool is_ascii(char byte) { return static_cast<uint8_t>(byte) < 0x80; }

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
