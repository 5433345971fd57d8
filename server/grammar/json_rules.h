#pragma once

#include <cstdint>
#include <optional>

#include "server/grammar/builder.h"

namespace varve::grammar {

// Numbers are written with at most 15 digits before the point, so that a double holds them.
inline constexpr int64_t kLargestNumber = 999'999'999'999'999;

struct NumberRange {
  int64_t low = -kLargestNumber;
  int64_t high = kLargestNumber;
  bool without_low = false;
  bool without_high = false;
};

// JSON's syntax. White space is bounded, or a model at a loss would write nothing else.
class JsonRules {
 public:
  explicit JsonRules(Builder& builder);

  State any_value() const { return value_; }  // a rule

  State space(State from) { return builder_.call(from, space_); }
  // With the space after it.
  State punctuation(State from, std::string_view mark) {
    return space(builder_.literal(from, mark));
  }
  void close(State from, std::string_view bracket, State to) {
    builder_.literal(space(from), bracket, to);
  }

  void string(State from, int64_t least, std::optional<int64_t> most, State to);
  void integer(State from, NumberRange range, State to);
  void number(State from, NumberRange range, State to);
  // Elements and members' values follow the rule `item`.
  void array(State from, State item, int64_t least, std::optional<int64_t> most, State to);
  void object(State from, State item, State to);

 private:
  void add_character();
  void natural(State from, int64_t low, int64_t high, State to);
  void digits_between(State from, std::string_view low, std::string_view high, State to);
  void list(State from, State item, int64_t least, std::optional<int64_t> most, State to);

  Builder& builder_;
  State space_;
  State digit_;
  State character_;
  State value_;
};

}  // namespace varve::grammar
