// JSON's syntax, as rules that all of a grammar's schemas share.
#pragma once

#include <map>

#include "server/grammar/builder.h"
#include "server/schema/shapes.h"

namespace varve::grammar {

// White space is bounded, or a model at a loss would write nothing else.
class JsonRules {
 public:
  explicit JsonRules(Builder& builder);

  // These three are rules.
  State any_value() const { return value_; }
  State any_object() const { return object_; }
  State comma() const { return comma_; }  // with the space after it

  State space(State from) { return builder_.call(from, space_); }
  // With the space after it.
  State punctuation(State from, std::string_view mark) {
    return space(builder_.literal(from, mark));
  }
  void close(State from, std::string_view bracket, State to) {
    builder_.literal(space(from), bracket, to);
  }

  // In quotes, with escapes.
  void string(State from, const schema::StringShape& shape, State to);
  // As it is.
  void bare_string(State from, const schema::StringShape& shape, State to);
  // A rule, or nothing as for number_rule().
  std::optional<State> number(const schema::NumberShape& shape, Budget& budget);

 private:
  void text(State from, const schema::StringShape& shape, bool escaped, State to);
  State character(const schema::Characters& characters, bool escaped);
  void add_escapes(State from, const schema::Characters& characters);
  void hex(State from, char32_t low, char32_t high, int digits, State to);
  void list(State rule, std::string_view open, State item, std::string_view close);

  Builder& builder_;
  State space_;
  State comma_;
  State value_;
  State object_;
  std::map<std::pair<schema::Characters, bool>, State> characters_;
  std::map<std::string, std::optional<State>> numbers_;
};

}  // namespace varve::grammar
