#include "server/grammar/json_rules.h"

#include <algorithm>

#include "server/grammar/numbers.h"

namespace varve::grammar {
namespace {

using schema::CharacterRange;
using schema::Characters;

constexpr int kMaxIndent = 40;

Characters common_characters(const Characters& one, const Characters& other) {
  Characters outside = all_but(one);
  for (const CharacterRange range : all_but(other)) outside.push_back(range);
  return all_but(normalised(std::move(outside)));
}

}  // namespace

JsonRules::JsonRules(Builder& builder)
    : builder_(builder),
      space_(builder.state()),
      comma_(builder.state()),
      value_(builder.state()),
      object_(builder.state()) {
  const State indent = builder.state();
  builder.characters(indent, {' ', ' '}, indent, 1);
  builder.characters(indent, {'\t', '\t'}, indent, 1);
  builder.skip(indent, kEnd);
  builder.one_of(space_, {"", " "}, kEnd);
  builder.call_with_room(builder.literal(space_, "\n"), indent, kMaxIndent, kEnd);
  builder.skip(punctuation(comma_, ","), kEnd);

  Budget budget;
  builder.one_of(value_, {"true", "false", "null"}, kEnd);
  string(value_, {schema::any_text()}, kEnd);
  builder.call(value_, *number({}, budget), kEnd);
  builder.call(value_, object_, kEnd);
  list(value_, "[", value_, "]");
  const State member = builder.state();
  const State key = builder.state();
  string(member, {schema::any_text()}, key);
  builder.call(punctuation(key, ":"), value_, kEnd);
  list(object_, "{", member, "}");
}

void JsonRules::list(State rule, std::string_view open, State item, std::string_view close) {
  const State first = punctuation(rule, open);
  const State later = builder_.call(first, item);
  builder_.call(builder_.call(later, comma_), item, later);
  builder_.literal(first, close, kEnd);
  this->close(later, close, kEnd);
}

void JsonRules::string(State from, const schema::StringShape& shape, State to) {
  const State end = builder_.state();
  text(builder_.literal(from, "\""), shape, true, end);
  builder_.literal(end, "\"", to);
}

void JsonRules::bare_string(State from, const schema::StringShape& shape, State to) {
  text(from, shape, false, to);
}

void JsonRules::text(State from, const schema::StringShape& shape, bool escaped, State to) {
  const schema::Automaton& texts = shape.texts;
  const std::vector<int32_t> distances = texts.distances();
  if (texts.is_empty() || distances[0] > shape.most_characters) return;
  const bool is_limited = shape.most_characters < schema::Count::kUnlimited;
  std::vector<State> states(texts.states.size());
  for (State& state : states) state = builder_.state();
  builder_.call_with_room(from, states[0], shape.most_characters, to);
  for (size_t index = 0; index < states.size() && !builder_.full(); ++index) {
    if (texts.states[index].accepts) builder_.skip(states[index], kEnd);
    std::map<int32_t, Characters> by_target;
    for (const auto& move : texts.states[index].moves) by_target[move.to].push_back(move.on);
    // A character needs room for the shortest way to go on after it.
    for (const auto& [target, characters] : by_target) {
      builder_.call(states[index], character(characters, escaped), states[target],
                    is_limited ? 1 + distances[target] : 0);
    }
  }
}

// A rule that reads one of them.
State JsonRules::character(const Characters& characters, bool escaped) {
  const auto [entry, is_new] = characters_.try_emplace({characters, escaped});
  if (!is_new) return entry->second;
  const State rule = entry->second = builder_.state();
  const Characters plain = {{' ', '"' - 1}, {'"' + 1, '\\' - 1}, {'\\' + 1}};
  for (const CharacterRange range : escaped ? common_characters(characters, plain) : characters) {
    builder_.characters(rule, range, kEnd);
  }
  if (escaped) add_escapes(builder_.literal(rule, "\\"), characters);
  return rule;
}

void JsonRules::add_escapes(State from, const Characters& characters) {
  constexpr std::string_view kLetters = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  for (size_t index = 0; index < kLetters.size(); ++index) {
    if (has_character(characters, kMeanings[index])) {
      builder_.any_of(from, kLetters.substr(index, 1), kEnd);
    }
  }
  // Nobody spells a letter of ASCII with \u, and a class such as \p{L} has hundreds of ranges.
  const bool is_any = characters == Characters{{0, schema::kLastCharacter}};
  const Characters numbered = common_characters(
      characters, {{0, is_any ? U'\x7E' : U'\x1F'}, {0x7F, 0xD7FF}, {0xE000, 0xFFFF}});
  constexpr size_t kMaxNumberedRanges = 32;
  const State unit = builder_.literal(from, "u");
  for (size_t index = 0; index < std::min(numbered.size(), kMaxNumberedRanges); ++index) {
    hex(unit, numbered[index].low, numbered[index].high, 4, kEnd);
  }
  if (characters.back().low > 0x10000 || characters.back().high < schema::kLastCharacter) return;
  const State half = builder_.state();
  hex(unit, 0xD800, 0xDBFF, 4, half);
  hex(builder_.literal(half, "\\u"), 0xDC00, 0xDFFF, 4, kEnd);
}

// The numbers from `low` to `high`, with this many hexadecimal digits.
void JsonRules::hex(State from, char32_t low, char32_t high, int digits, State to) {
  const int shift = 4 * (digits - 1);
  const char32_t ones = (1U << shift) - 1;
  while (low <= high) {
    // Either one first digit with a part of what may follow, or several with all of it.
    const bool is_whole = (low & ones) == 0 && low + ones <= high;
    const char32_t end = is_whole ? ((high + 1) & ~ones) - 1 : std::min<char32_t>(high, low | ones);
    const char32_t first = low >> shift;
    const char32_t last = end >> shift;
    const State rest = digits == 1 ? to : builder_.state();
    builder_.characters(from, {'0' + first, '0' + std::min<char32_t>(last, 9)}, rest);
    for (const char32_t ten : {U'A', U'a'}) {
      builder_.characters(from, {ten + std::max<char32_t>(first, 10) - 10, ten + last - 10}, rest);
    }
    if (digits > 1) hex(rest, low & ones, end & ones, digits - 1, to);
    low = end + 1;
  }
}

std::optional<State> JsonRules::number(const schema::NumberShape& shape, Budget& budget) {
  std::string key = std::to_string(shape.kinds);
  for (const schema::Bound bound : {shape.low, shape.high}) {
    key += (bound.is_exclusive ? " <" : " =") + (bound.limit == nullptr ? "" : bound.limit->text);
  }
  for (const schema::Value* factor : shape.multiples_of) key += " *" + factor->text;
  const auto [entry, is_new] = numbers_.try_emplace(key);
  if (is_new) entry->second = number_rule(builder_, shape, budget);
  return entry->second;
}

}  // namespace varve::grammar
