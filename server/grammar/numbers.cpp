// A number is compared with its bounds digit by digit, in decimal, so 0.01 means just that. Its
// remainder by `multipleOf` is carried along in the same way.
#include "server/grammar/numbers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace varve::grammar {
namespace {

using schema::Automaton;

// Beyond the shortest valid number, or a model at a loss would write digits for ever.
constexpr int32_t kMostFurtherDigits = 40;
// With a fraction, a longer whole part would not survive as a double.
constexpr double kLargestWithFraction = 1e15;
// Where integers are ruled out, a fraction must not be rounded away.
constexpr double kLargestNonInteger = 1e8;
constexpr size_t kDecimalsOfNonInteger = 7;
// Further out, a bound would take hundreds of states. An exponent gets there.
constexpr double kSmallestInFull = 1e-40;
constexpr double kLargestInFull = 1e40;
constexpr int kLargestExponent = 307;
constexpr int64_t kLargestModulus = 100'000;

// Not negative.
struct Decimal {
  std::string whole = "0";  // without leading zeros
  std::string fraction;     // without trailing zeros

  // The digits that read back as the same double, times ten to the `shift`.
  static Decimal of(double number, int shift = 0) {
    const std::string text = fmt::format("{}", std::abs(number));
    const size_t exponent = std::min(text.find('e'), text.size());
    std::string digits = text.substr(0, exponent);
    int point = static_cast<int>(std::min(digits.find('.'), digits.size())) + shift;
    if (exponent < text.size()) point += std::stoi(text.substr(exponent + 1));
    std::erase(digits, '.');
    digits.insert(0, std::max(1 - point, 0), '0');
    point = std::max(point, 1);
    digits.resize(std::max<size_t>(digits.size(), point), '0');
    const size_t first = std::min<size_t>(digits.find_first_not_of('0'), point - 1);
    const size_t end = std::max<size_t>(digits.find_last_not_of('0') + 1, point);
    return {digits.substr(first, point - first), digits.substr(point, end - point)};
  }
};

struct Limit {
  Decimal value;
  bool is_exclusive = false;
};

// The numbers that are `modulus` times a whole number, over ten to the `decimals`.
struct Multiples {
  int64_t modulus = 1;
  std::optional<size_t> decimals;  // unset: all numbers
};

std::optional<Multiples> common_multiples(const std::vector<const schema::Value*>& factors) {
  Multiples common;
  for (const schema::Value* factor : factors) {
    common.decimals =
        std::max(common.decimals.value_or(0), Decimal::of(factor->number).fraction.size());
  }
  for (const schema::Value* factor : factors) {
    const std::string scaled =
        Decimal::of(factor->number, static_cast<int>(*common.decimals)).whole;
    if (scaled.size() > 6) return std::nullopt;
    common.modulus = std::lcm(common.modulus, std::stoll(scaled));
    if (common.modulus > kLargestModulus) return std::nullopt;
  }
  return common;
}

enum class Fraction { none, optional, required, not_zero };

// The spellings, without sign or exponent, of the numbers from `low` to `high`.
struct Magnitudes {
  enum class Part : uint8_t { whole, zero, point, fraction };

  struct Progress {
    Part part = Part::whole;
    size_t digits = 0;  // of this part, as far as their number matters
    int to_low = 0;     // how the digits so far compare with the bounds'
    int to_high = 0;
    int64_t carry = 0;  // ten times the remainder
    bool has_remainder = false;
    bool has_fraction = false;

    auto operator<=>(const Progress&) const = default;
  };

  Limit low;
  std::optional<Limit> high;
  Fraction fraction = Fraction::none;
  Multiples multiples;

  std::optional<Automaton> automaton(Budget& budget) const {
    const Progress start{.to_high = high ? 0 : -1};
    return schema::explore(start, budget, [&](const Progress& at, const auto& move) {
      const bool in_whole = at.part == Part::whole || at.part == Part::zero;
      const std::optional<Progress> point = in_whole ? after_whole(at) : std::nullopt;
      if (point && fraction != Fraction::none) move({'.', '.'}, *point);
      for (char digit = '0'; digit <= '9' && at.part != Part::zero; ++digit) {
        const auto next = in_whole ? whole_digit(at, digit) : fraction_digit(at, digit);
        if (next) move({char32_t(digit), char32_t(digit)}, *next);
      }
      if (in_whole) return point && fraction <= Fraction::optional && may_end(*point);
      return at.part == Part::fraction && may_end(at);
    });
  }

  static void compare(int& order, char digit, const std::string& digits, size_t place) {
    const char other = place < digits.size() ? digits[place] : '0';
    if (order == 0) order = digit < other ? -1 : digit > other ? 1 : 0;
  }

  void divide(Progress& at, char digit) const {
    const int64_t remainder = (at.carry + digit - '0') % multiples.modulus;
    at.has_remainder = remainder != 0;
    at.carry = remainder * 10 % multiples.modulus;
  }

  std::optional<Progress> whole_digit(Progress at, char digit) const {
    if (at.digits == 0 && digit == '0') at.part = Part::zero;
    compare(at.to_low, digit, low.value.whole, at.digits);
    if (high) compare(at.to_high, digit, high->value.whole, at.digits);
    divide(at, digit);
    if (++at.digits > low.value.whole.size()) at.to_low = 1;
    if (high && at.digits > high->value.whole.size()) return std::nullopt;
    if (!high) at.digits = std::min(at.digits, low.value.whole.size() + 1);
    return at;
  }

  std::optional<Progress> after_whole(Progress at) const {
    if (high && at.digits < high->value.whole.size()) at.to_high = -1;
    if (at.digits < low.value.whole.size() || at.to_low < 0 || at.to_high > 0) return std::nullopt;
    at.part = Part::point;
    at.digits = 0;
    return at;
  }

  std::optional<Progress> fraction_digit(Progress at, char digit) const {
    compare(at.to_low, digit, low.value.fraction, at.digits);
    if (high) compare(at.to_high, digit, high->value.fraction, at.digits);
    const size_t decimals = multiples.decimals.value_or(0);
    if (at.digits < decimals) {
      divide(at, digit);
    } else if (multiples.decimals && digit != '0') {
      return std::nullopt;
    }
    if (at.to_low < 0 || at.to_high > 0) return std::nullopt;
    at.part = Part::fraction;
    at.has_fraction = fraction == Fraction::not_zero && (at.has_fraction || digit != '0');
    at.digits =
        std::min(at.digits + 1, std::max({decimals, at.to_low == 0 ? low.value.fraction.size() : 0,
                                          at.to_high == 0 ? high->value.fraction.size() : 0}));
    return at;
  }

  bool may_end(Progress at) const {
    if (fraction == Fraction::not_zero && !at.has_fraction) return false;
    if (at.to_low == 0 && (at.digits < low.value.fraction.size() || low.is_exclusive)) return false;
    if (at.to_high == 0 && at.digits >= high->value.fraction.size() && high->is_exclusive) {
      return false;
    }
    for (; at.digits < multiples.decimals.value_or(0); ++at.digits) divide(at, '0');
    return !at.has_remainder;
  }
};

// The numbers of one sign, as seen from zero.
class Side {
 public:
  Side(Builder& builder, Budget& budget, const schema::NumberShape& shape, double sign,
       Multiples multiples)
      : builder_(builder),
        budget_(budget),
        kinds_(shape.kinds),
        multiples_(multiples),
        is_negative_(sign < 0),
        near_(is_negative_ ? shape.high : shape.low),
        far_(is_negative_ ? shape.low : shape.high) {
    // To a validator's double, digits just inside an exclusive bound may be the bound itself.
    const auto inside = [&](schema::Bound bound, double towards) {
      if (bound.limit == nullptr) return -towards;
      const double limit = sign * bound.limit->number;
      return bound.is_exclusive ? std::nextafter(limit, towards) : limit;
    };
    least_ = inside(near_, HUGE_VAL);
    most_ = inside(far_, -HUGE_VAL);
    if (near_.limit != nullptr && sign * near_.limit->number < 0) near_ = {};
  }

  // False if it takes too many states.
  bool write(State from) {
    if (most_ < 0 || (most_ == 0 && is_negative_)) return true;
    if ((kinds_ & schema::kInteger) != 0) write_integers(from);
    if ((kinds_ & schema::kFraction) == 0) return !failed_;
    const double least = least_ > 0 ? std::max(least_, kSmallestInFull) : 0;
    const bool is_any = kinds_ == schema::kNumber;
    const double largest = is_any ? kLargestWithFraction : kLargestNonInteger;
    const double most = most_ < kSmallestInFull ? 0 : std::min(most_, largest);
    if (!is_any && !multiples_.decimals) multiples_.decimals = kDecimalsOfNonInteger;
    if (least <= most) {
      write(from,
            {{Decimal::of(least)},
             Limit{Decimal::of(most)},
             is_any ? Fraction::required : Fraction::not_zero,
             multiples_},
            kEnd);
    }
    if (is_any && !multiples_.decimals && most_ > 0) write_with_exponents(from);
    return !failed_;
  }

 private:
  void write(State from, const Magnitudes& magnitudes, State to) {
    const std::optional<Automaton> automaton = magnitudes.automaton(budget_);
    failed_ = failed_ || !automaton;
    if (failed_ || automaton->is_empty()) return;
    std::vector<State> states(automaton->states.size());
    for (State& state : states) state = builder_.state();
    builder_.skip(from, states[0]);
    for (size_t index = 0; index < states.size(); ++index) {
      const Automaton::State& state = automaton->states[index];
      if (state.accepts) builder_.skip(states[index], to);
      // Only a digit that could be left out uses up room, so a number can always be finished.
      for (const Automaton::Move& move : state.moves) {
        builder_.characters(states[index], move.on, states[move.to], state.accepts ? 1 : 0);
      }
    }
  }

  // An integer's bound may have more digits than a double holds.
  static Limit exact(schema::Bound bound) {
    const std::string_view text = bound.limit->text;
    if (text.find_first_of(".eE") == std::string_view::npos) {
      return {{std::string(text.substr(text.starts_with('-') ? 1 : 0))}, bound.is_exclusive};
    }
    const double limit = std::abs(bound.limit->number);
    return {limit < 0x1p53 ? Decimal::of(limit) : Decimal{fmt::format("{:.0f}", limit)},
            bound.is_exclusive};
  }

  void write_integers(State from) {
    Magnitudes integers{.low = {{}, is_negative_}, .multiples = multiples_};
    if (near_.limit != nullptr && least_ > 0) integers.low = exact(near_);
    if (far_.limit != nullptr) {
      integers.high = most_ > kLargestInFull && least_ < kLargestInFull
                          ? Limit{Decimal::of(kLargestInFull)}
                          : exact(far_);
    }
    write(from, integers, kEnd);
  }

  // One digit stands before the point. The powers of ten that hold a bound take their own paths.
  void write_with_exponents(State from) {
    const auto power_of = [](double number) {
      const Decimal digits = Decimal::of(number);
      return static_cast<int>(digits.whole != "0" ? digits.whole.size() - 1
                                                  : -1 - digits.fraction.find_first_not_of('0'));
    };
    const int first = least_ > 0 ? power_of(least_) : -kLargestExponent - 1;
    const int last = std::isinf(most_) ? kLargestExponent + 1 : power_of(most_);
    const auto write_powers = [&](int low, int high) {
      if (low > high || low < -kLargestExponent || high > kLargestExponent) return;
      const Limit least{low == first ? Decimal::of(least_, -first) : Decimal{"1"}};
      const Limit most = high == last ? Limit{Decimal::of(most_, -last)} : Limit{{"10"}, true};
      const State mantissa = builder_.state();
      write(from, {least, most, Fraction::optional}, mantissa);
      const State exponent = builder_.state();
      builder_.any_of(mantissa, "eE", exponent);
      write_exponents(exponent, {"", "+", "0", "+0"}, std::max(low, 0), high);
      write_exponents(exponent, {"-", "-0"}, std::max(-high, 1), -low);
    };
    if (first > last) return;
    write_powers(first, first);
    write_powers(std::max(first + 1, -kLargestExponent), std::min(last - 1, kLargestExponent));
    if (last > first) write_powers(last, last);
  }

  void write_exponents(State from, std::vector<std::string> signs, int low, int high) {
    if (low > high) return;
    const State signed_state = builder_.state();
    builder_.one_of(from, std::move(signs), signed_state);
    // With room of its own, since the mantissa may have used up the number's.
    const State digits = builder_.state();
    write(digits, {{Decimal::of(low)}, Limit{Decimal::of(high)}}, kEnd);
    builder_.call_with_room(signed_state, digits, wire::Grammar::kUnlimited, kEnd);
  }

  Builder& builder_;
  Budget& budget_;
  schema::Kinds kinds_;
  Multiples multiples_;
  bool is_negative_;
  schema::Bound near_;  // the bound that is nearer to zero, if it is on this side
  schema::Bound far_;
  double least_;  // inclusive, and negative if it lies on the other side
  double most_;
  bool failed_ = false;
};

}  // namespace

std::optional<State> number_rule(Builder& builder, const schema::NumberShape& shape,
                                 Budget& budget) {
  const std::optional<Multiples> multiples = common_multiples(shape.multiples_of);
  if (!multiples) return std::nullopt;
  const State digits = builder.state();
  if (!Side(builder, budget, shape, 1, *multiples).write(digits) ||
      !Side(builder, budget, shape, -1, *multiples).write(builder.literal(digits, "-"))) {
    return std::nullopt;
  }
  const State rule = builder.state();
  builder.call_with_room(rule, digits, kMostFurtherDigits, kEnd);
  return rule;
}

}  // namespace varve::grammar
