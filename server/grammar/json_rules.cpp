#include "server/grammar/json_rules.h"

#include <algorithm>
#include <string>

namespace varve::grammar {
namespace {

constexpr int64_t kMaxIndent = 32;
constexpr int64_t kMaxFractionDigits = 15;

}  // namespace

JsonRules::JsonRules(Builder& builder)
    : builder_(builder),
      space_(builder.state()),
      digit_(builder.state()),
      character_(builder.state()),
      value_(builder.state()) {
  const State blank = builder.state();
  builder.any_of(blank, " \t", kEnd);
  builder.one_of(space_, {"", " "}, kEnd);
  builder.repeat(builder.literal(space_, "\n"), blank, 0, kMaxIndent, kEnd);
  builder.bytes(digit_, '0', '9', kEnd);
  add_character();

  builder.one_of(value_, {"true", "false", "null"}, kEnd);
  string(value_, 0, std::nullopt, kEnd);
  number(value_, {}, kEnd);
  array(value_, value_, 0, std::nullopt, kEnd);
  object(value_, value_, kEnd);
}

// One code point: valid UTF-8, or an escape that is not half of a surrogate pair.
void JsonRules::add_character() {
  const auto then = [&](uint8_t low, uint8_t high, State to) {
    const State from = builder_.state();
    builder_.bytes(from, low, high, to);
    return from;
  };
  const State one_more = then(0x80, 0xBF, kEnd);
  const State two_more = then(0x80, 0xBF, one_more);
  builder_.bytes(character_, ' ', '"' - 1, kEnd);
  builder_.bytes(character_, '"' + 1, '\\' - 1, kEnd);
  builder_.bytes(character_, '\\' + 1, 0x7F, kEnd);
  builder_.bytes(character_, 0xC2, 0xDF, one_more);
  builder_.bytes(character_, 0xE0, 0xE0, then(0xA0, 0xBF, one_more));
  builder_.bytes(character_, 0xE1, 0xEC, two_more);
  builder_.bytes(character_, 0xED, 0xED, then(0x80, 0x9F, one_more));
  builder_.bytes(character_, 0xEE, 0xEF, two_more);
  builder_.bytes(character_, 0xF0, 0xF0, then(0x90, 0xBF, two_more));
  builder_.bytes(character_, 0xF1, 0xF3, then(0x80, 0xBF, two_more));
  builder_.bytes(character_, 0xF4, 0xF4, then(0x80, 0x8F, two_more));

  const State escape = builder_.literal(character_, "\\");
  builder_.any_of(escape, "\"\\/bfnrt", kEnd);
  const auto hex_then = [&](State to) {
    const State from = then('0', '9', to);
    builder_.any_of(from, "abcdefABCDEF", to);
    return from;
  };
  const State two_digits = hex_then(hex_then(kEnd));
  const State unit = builder_.literal(escape, "u");
  builder_.any_of(unit, "0123456789abcefABCEF", hex_then(two_digits));
  builder_.any_of(unit, "dD", then('0', '7', two_digits));
}

void JsonRules::string(State from, int64_t least, std::optional<int64_t> most, State to) {
  const State text = builder_.repeat(builder_.literal(from, "\""), character_, least, most);
  builder_.literal(text, "\"", to);
}

void JsonRules::integer(State from, NumberRange range, State to) {
  const int64_t low = range.low + (range.without_low ? 1 : 0);
  const int64_t high = range.high - (range.without_high ? 1 : 0);
  natural(from, std::max<int64_t>(low, 0), high, to);
  natural(builder_.literal(from, "-"), std::max<int64_t>(-high, 1), -low, to);
}

void JsonRules::number(State from, NumberRange range, State to) {
  const State whole = builder_.state();
  integer(from, range, whole);
  const State mantissa = builder_.state();
  builder_.one_of(whole, {"", ".0", ".00"}, mantissa);
  builder_.skip(mantissa, to);

  // A fraction that is not zero lies strictly between two whole numbers.
  const State stem = builder_.state();
  natural(from, std::max<int64_t>(range.low, 0), range.high - 1, stem);
  natural(builder_.literal(from, "-"), std::max<int64_t>(-range.high, 0), -range.low - 1, stem);
  const State zero = builder_.state();
  builder_.literal(zero, "0", kEnd);
  const State significant = builder_.state();
  builder_.bytes(builder_.repeat(builder_.literal(stem, "."), zero, 0, kMaxFractionDigits - 1), '1',
                 '9', significant);
  builder_.repeat(significant, digit_, 0, kMaxFractionDigits - 1, mantissa);

  if (range.low > -kLargestNumber || range.high < kLargestNumber) return;
  const State exponent = builder_.state();
  builder_.one_of(mantissa, {"e", "e+", "e-", "E", "E+", "E-"}, exponent);
  builder_.repeat(exponent, digit_, 1, 2, to);
}

void JsonRules::natural(State from, int64_t low, int64_t high, State to) {
  if (low > high) return;
  const std::string first = std::to_string(low);
  const std::string last = std::to_string(high);
  // The lengths between the two ends take any digits, and share one path.
  if (last.size() > first.size() + 1) {
    const State rest = builder_.state();
    builder_.bytes(from, '1', '9', rest);
    builder_.repeat(rest, digit_, std::ssize(first), std::ssize(last) - 2, to);
  }
  if (first.size() == last.size()) return digits_between(from, first, last, to);
  digits_between(from, first, std::string(first.size(), '9'), to);
  digits_between(from, std::string(last.size(), '0').replace(0, 1, 1, '1'), last, to);
}

// `low` and `high` are equally long.
void JsonRules::digits_between(State from, std::string_view low, std::string_view high, State to) {
  if (low.empty()) return builder_.skip(from, to);
  const std::string zeros(low.size() - 1, '0');
  const std::string nines(low.size() - 1, '9');
  const auto under = [&](char digit, std::string_view rest_low, std::string_view rest_high) {
    digits_between(builder_.literal(from, {&digit, 1}), rest_low, rest_high, to);
  };
  if (low[0] == high[0]) return under(low[0], low.substr(1), high.substr(1));
  char first = low[0];
  char last = high[0];
  if (low.substr(1) != zeros) under(first++, low.substr(1), nines);
  if (high.substr(1) != nines) under(last--, zeros, high.substr(1));
  const State rest = builder_.state();
  builder_.bytes(from, first, last, rest);
  builder_.repeat(rest, digit_, std::ssize(zeros), std::ssize(zeros), to);
}

void JsonRules::list(State from, State item, int64_t least, std::optional<int64_t> most, State to) {
  if (least == 0) builder_.skip(from, to);
  const State next_item = builder_.state();
  builder_.call(punctuation(next_item, ","), item, kEnd);
  if (most) --*most;
  builder_.repeat(builder_.call(space(from), item), next_item, std::max<int64_t>(least - 1, 0),
                  most, to);
}

void JsonRules::array(State from, State item, int64_t least, std::optional<int64_t> most,
                      State to) {
  const State end = builder_.state();
  list(builder_.literal(from, "["), item, least, most, end);
  close(end, "]", to);
}

void JsonRules::object(State from, State item, State to) {
  const State member = builder_.state();
  const State key = builder_.state();
  string(member, 0, std::nullopt, key);
  builder_.call(punctuation(key, ":"), item, kEnd);
  const State end = builder_.state();
  list(builder_.literal(from, "{"), member, 0, std::nullopt, end);
  close(end, "}", to);
}

}  // namespace varve::grammar
