// Reads a regular expression in the syntax of JavaScript, which JSON Schema uses.
#pragma once

#include <string_view>
#include <vector>

#include "engine/seam/status.h"
#include "server/schema/automaton.h"

namespace varve::schema {

// Validators disagree on some characters: to Python, \w matches "é", and to JavaScript it does not.
// `narrow` takes those that match for all of them, and `wide` those that match for any.
enum class Reading { narrow, wide };

inline Reading opposite(Reading reading) {
  return reading == Reading::narrow ? Reading::wide : Reading::narrow;
}

struct Regex {
  enum class Kind { characters, sequence, choice, repeat, start, end, ahead, not_ahead };
  static constexpr int32_t kUnbounded = -1;

  Kind kind = Kind::sequence;
  Characters characters;
  std::vector<Regex> parts;
  int32_t least = 0;  // of a repeat
  int32_t most = kUnbounded;
};

// The error names what is invalid or not supported, such as "a back reference".
Result<Regex> parse_regex(std::string_view pattern, Reading reading, Budget& budget);

}  // namespace varve::schema
