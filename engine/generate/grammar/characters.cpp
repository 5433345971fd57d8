#include "engine/generate/grammar/characters.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace varve::grammar {

std::optional<CharacterRange> take_character(std::string_view& bytes) {
  constexpr std::array<char32_t, 5> kLeastByLength = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(bytes[0]);
  const size_t ones = std::countl_one(lead);
  if (ones == 1 || ones > 4) return std::nullopt;
  const size_t length = std::max<size_t>(ones, 1);
  CharacterRange range;
  range.low = range.high = lead & (0x7FU >> ones);
  for (size_t at = 1; at < length; ++at) {
    const bool is_there = at < bytes.size();
    if (is_there && (bytes[at] & 0xC0) != 0x80) return std::nullopt;
    range.low = range.low << 6 | (is_there ? bytes[at] & 0x3F : 0);
    range.high = range.high << 6 | (is_there ? bytes[at] & 0x3F : 0x3F);
  }
  // Without overlong forms, surrogates and what lies beyond Unicode.
  range.low = std::max(range.low, kLeastByLength[length]);
  range.high = std::min<char32_t>(range.high, lead == 0xED ? 0xD7FF : 0x10FFFF);
  if (range.low > range.high) return std::nullopt;
  if (length <= bytes.size()) bytes.remove_prefix(length);
  return range;
}

}  // namespace varve::grammar
