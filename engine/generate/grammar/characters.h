// Reads UTF-8 that may stop in the middle of a character, as a token's bytes do.
#pragma once

#include <optional>
#include <string_view>

namespace varve::grammar {

struct CharacterRange {
  char32_t low = 0;
  char32_t high = 0;

  auto operator<=>(const CharacterRange&) const = default;
};

// The character at the front of `bytes`, which it takes. If they end before it does, it takes
// nothing, and the range has all that it may become. Nothing if they are invalid.
std::optional<CharacterRange> take_character(std::string_view& bytes);

}  // namespace varve::grammar
