#include "server/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "server/jinja/builtins.h"
#include "server/jinja/printing.h"
#include "server/jinja/strings.h"

namespace varve::jinja {
namespace {

void check_overflow(bool overflowed) {
  if (overflowed) unsupported("computing with an integer of more than 64 bits");
}

int64_t integer_power(int64_t base, int64_t exponent) {
  if (base >= -1 && base <= 1 && exponent > 2) exponent = 2 - exponent % 2;
  int64_t result = 1;
  while (exponent-- > 0) check_overflow(__builtin_mul_overflow(result, base, &result));
  return result;
}

// Division rounds down, and the remainder has the divisor's sign.
int64_t integer_arithmetic(Operator op, int64_t a, int64_t b) {
  if (op == Operator::power) return integer_power(a, b);
  if (op == Operator::floor_divide || op == Operator::modulo) {
    check_overflow(a == INT64_MIN && b == -1);
    const int64_t borrow = a % b != 0 && (a < 0) != (b < 0) ? 1 : 0;
    return op == Operator::modulo ? a % b + borrow * b : a / b - borrow;
  }
  int64_t result = 0;
  check_overflow(op == Operator::add        ? __builtin_add_overflow(a, b, &result)
                 : op == Operator::subtract ? __builtin_sub_overflow(a, b, &result)
                                            : __builtin_mul_overflow(a, b, &result));
  return result;
}

double real_arithmetic(Operator op, double a, double b) {
  if (op == Operator::add) return a + b;
  if (op == Operator::subtract) return a - b;
  if (op == Operator::multiply) return a * b;
  if (op == Operator::divide) return a / b;
  if (op == Operator::power) return std::pow(a, b);
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  if (op == Operator::floor_divide) return std::round((a - remainder) / b);
  return std::copysign(remainder, b);
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  const double a = left.as_real();
  const double b = right.as_real();
  if (op >= Operator::divide && op <= Operator::modulo && b == 0) fail("division by zero");
  const bool stays_whole = op != Operator::divide && (op != Operator::power || b >= 0);
  if (stays_whole && left.is_integer() && right.is_integer()) {
    return Value::integer(integer_arithmetic(op, left.as_integer(), right.as_integer()));
  }
  return Value::real(real_arithmetic(op, a, b));
}

Value concatenate(Value left, const Value& right, Budget& budget) {
  if (Text* text = left.is_safe() ? nullptr : left.unshared_text()) {
    print(right, *text);
    return left;
  }
  Text text(budget);
  print(left, text);
  print(right, text);
  return text;
}

bool is_list_or_tuple(const Value& value) { return value.is(Kind::list) || value.is(Kind::tuple); }

Value add(Value left, const Value& right, Budget& budget) {
  if (left.is(Kind::string) && right.is(Kind::string)) {
    if (!left.is_safe() && !right.is_safe()) return concatenate(std::move(left), right, budget);
    return concatenate(escape_html(left, budget), escape_html(right, budget), budget).as_safe();
  }
  if (is_list_or_tuple(left) && left.kind() == right.kind()) {
    List both(budget);
    for (const Value& item : left.list().items()) both.add(item);
    for (const Value& item : right.list().items()) both.add(item);
    return {std::move(both), left.kind()};
  }
  if (left.is(Kind::string) || right.is(Kind::string)) {
    fail("{} and {} cannot be added", left.type_name(), right.type_name());
  }
  return arithmetic(Operator::add, left, right);
}

Value multiply(const Value& left, const Value& right, Budget& budget) {
  if (left.is(Kind::string)) {
    Text repeated(budget);
    for (int64_t count = right.as_integer(); count > 0; --count) repeated.append(left.text());
    return Value(std::move(repeated)).as_safe(left.is_safe());
  }
  if (is_list_or_tuple(left)) {
    List repeated(budget);
    for (int64_t count = right.as_integer(); count > 0; --count) {
      budget.spend();
      for (const Value& item : left.list().items()) repeated.add(item);
    }
    return {std::move(repeated), left.kind()};
  }
  if (right.is(Kind::string) || is_list_or_tuple(right)) return multiply(right, left, budget);
  return arithmetic(Operator::multiply, left, right);
}

bool is_in(const Value& part, const Value& whole, Budget& budget) {
  if (whole.is(Kind::dict)) return whole.dict().find(part) != nullptr;
  if (whole.is(Kind::string)) {
    return find(whole.bytes(), part.bytes(), budget) != std::string_view::npos;
  }
  const Value items = iterate(whole, budget);
  return std::ranges::any_of(items.list().items(),
                             [&](const Value& item) { return equal(item, part, budget); });
}

bool compare(Operator op, const Value& left, const Value& right, Budget& budget) {
  switch (op) {
    case Operator::less:
      return less(left, right, budget);
    case Operator::greater:
      return less(right, left, budget);
    case Operator::less_or_equal:
      return less(left, right, budget) || equal(left, right, budget);
    case Operator::greater_or_equal:
      return less(right, left, budget) || equal(left, right, budget);
    case Operator::in:
    case Operator::not_in:
      return is_in(left, right, budget) == (op == Operator::in);
    default:
      return equal(left, right, budget) == (op == Operator::equal);
  }
}

}  // namespace

Value apply(Operator op, Value left, const Value& right, Budget& budget) {
  if (op >= Operator::equal) return Value::boolean(compare(op, left, right, budget));
  if (op == Operator::concatenate) return concatenate(std::move(left), right, budget);
  if (op == Operator::add) return add(std::move(left), right, budget);
  if (op == Operator::multiply) return multiply(left, right, budget);
  if (op == Operator::modulo && left.is(Kind::string)) {
    return percent_format(left, right.is(Kind::tuple) ? right.list().items() : std::span(&right, 1),
                          budget);
  }
  return arithmetic(op, left, right);
}

Value get_attribute(const Value& value, std::string_view name) {
  if (value.is(Kind::undefined)) fail("an undefined value has no '{:.100}'", name);
  if (value.is(Kind::object)) return value.object().attribute(name);
  if (std::optional<Value> method = find_method(value, name)) return *std::move(method);
  if (!value.is(Kind::dict) && !value.is(Kind::name_space)) return {};
  const Value* found = value.dict().find(name);
  return found != nullptr ? *found : Value();
}

Value get_item(const Value& value, const Value& key, Budget& budget) {
  if (value.is(Kind::dict) && !key.is(Kind::list) && !key.is(Kind::dict)) {
    if (const Value* found = value.dict().find(key)) return *found;
  }
  if (key.is(Kind::string)) return get_attribute(value, key.bytes());
  if (value.is(Kind::undefined)) fail("an undefined value has no items");
  if (!key.is_integer() || (!value.is_sequence() && !value.is(Kind::string))) return {};
  const int64_t size = length(value, budget);
  const int64_t index = key.as_integer() + (key.as_integer() < 0 ? size : 0);
  if (index < 0 || index >= size) return {};
  if (value.is(Kind::string)) return pick_characters(value, index, 1, 1, budget);
  return value.list().items()[index];
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step,
                Budget& budget) {
  if (!value.is_sequence() && !value.is(Kind::string)) {
    fail("{} cannot be sliced", value.type_name());
  }
  const int64_t size = length(value, budget);
  const int64_t stride =
      step.is(Kind::none) ? 1 : std::clamp(step.as_integer(), -size - 1, size + 1);
  if (stride == 0) fail("a slice's step is 0");
  const int64_t low = stride > 0 ? 0 : -1;
  const auto place = [&](const Value& bound, bool is_low) {
    if (bound.is(Kind::none)) return is_low ? low : low + size;
    return std::clamp(bound.as_integer() + (bound.as_integer() < 0 ? size : 0), low, low + size);
  };
  const int64_t first = place(start, stride > 0);
  const int64_t distance = (place(stop, stride < 0) - first) * (stride > 0 ? 1 : -1);
  const int64_t count = distance <= 0 ? 0 : (distance - 1) / std::abs(stride) + 1;
  if (value.is(Kind::string)) return pick_characters(value, first, count, stride, budget);
  List picked(budget);
  for (int64_t i = 0; i < count; ++i) picked.add(value.list().items()[first + i * stride]);
  return {std::move(picked), value.kind()};
}

}  // namespace varve::jinja
