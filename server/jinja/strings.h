// Python's operations on strings, for UTF-8. Each byte of a result keeps its origin.
#pragma once

#include <string>
#include <string_view>

#include "server/jinja/value.h"

namespace varve::jinja {

struct Character {
  int32_t code = 0;  // U+FFFD for bytes that are not UTF-8
  std::string_view bytes;
};

// Removes it from `text`, which is not empty.
Character take_character(std::string_view& text);
std::string encode_character(int32_t code);
bool is_printable(int32_t code);
int64_t count_characters(std::string_view text);

enum class Ends { left, right, both };

std::string_view strip_space(std::string_view text, Ends ends = Ends::both);
// `characters` may be null or none, for white space.
Value strip(const Value& string, Ends ends, const Value* characters, Budget& budget);

// `part` lies within the string's bytes.
Value substring(const Value& string, std::string_view part, Budget& budget);
// `count` characters, from the one at `first` on, `step` apart.
Value pick_characters(const Value& string, int64_t first, int64_t count, int64_t step,
                      Budget& budget);
// In bytes; npos if there is none.
size_t find(std::string_view text, std::string_view part, Budget& budget);
size_t find_last(std::string_view text, std::string_view part, Budget& budget);

enum class Case {
  lower,
  upper,
  capitalized,
  title_method,  // a word starts after anything but a letter
  title_filter,  // a word starts after white space, a hyphen or an opening bracket
};

Value change_case(const Value& string, Case wanted, Budget& budget);
// A negative `limit` is none.
Value replace(const Value& string, const Value& old, const Value& with, int64_t limit,
              Budget& budget);
// From the given end. `separator` may be null or none, for runs of white space.
Value split(const Value& string, const Value* separator, int64_t limit, Ends from, Budget& budget);
Value split_lines(const Value& string, Budget& budget);
Value escape_html(const Value& string, Budget& budget);

}  // namespace varve::jinja
