// jinja2's tests: what follows `is`.

#include "server/jinja/builtins.h"
#include "server/jinja/operators.h"

namespace varve::jinja {
namespace {

template <Kind... kKinds>
Value is_of_kind(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return Value::boolean((subject.is(kKinds) || ...));
}

Value is_defined(const Value& subject, const Arguments& arguments) {
  return Value::boolean(!is_of_kind<Kind::undefined>(subject, arguments).is_true());
}

template <bool kWanted>
Value is_boolean_of(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return Value::boolean(subject.is(Kind::boolean) && subject.is_true() == kWanted);
}

template <Operator kOperator>
Value stands_in_relation(const Value& subject, const Arguments& arguments) {
  return apply(kOperator, subject, *arguments.bind({"other"}, 1)[0], arguments.budget);
}

Value has_remainder(const Value& subject, const Value& divisor, int remainder, Budget& budget) {
  return Value::boolean(apply(Operator::modulo, subject, divisor, budget).as_real() == remainder);
}

template <int kRemainder>
Value has_parity(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return has_remainder(subject, Value::integer(2), kRemainder, arguments.budget);
}

Value is_divisible(const Value& subject, const Arguments& arguments) {
  return has_remainder(subject, *arguments.bind({"num"}, 1)[0], 0, arguments.budget);
}

// Which other values are one object is up to the Python interpreter.
Value is_same(const Value& subject, const Arguments& arguments) {
  const Value& other = *arguments.bind({"other"}, 1)[0];
  if (subject.kind() != other.kind()) return Value::boolean(false);
  if (!subject.is(Kind::none) && !subject.is(Kind::boolean)) {
    unsupported(fmt::format("'sameas' with {}", subject.type_name()));
  }
  return Value::boolean(subject.is_true() == other.is_true());
}

constexpr auto kTests = [] {
  using enum Kind;
  return std::to_array<NamedBuiltin>({
      {"defined", is_defined},
      {"undefined", is_of_kind<undefined>},
      {"none", is_of_kind<none>},
      {"boolean", is_of_kind<boolean>},
      {"true", is_boolean_of<true>},
      {"false", is_boolean_of<false>},
      {"integer", is_of_kind<integer, huge_integer>},
      {"float", is_of_kind<real>},
      {"number", is_of_kind<boolean, integer, huge_integer, real>},
      {"string", is_of_kind<string>},
      {"mapping", is_of_kind<dict>},
      {"sequence", is_of_kind<undefined, string, list, tuple, range, dict>},
      {"iterable", is_of_kind<undefined, string, list, tuple, range, dict, view, generator>},
      {"callable", is_of_kind<undefined, object>},
      {"even", has_parity<0>},
      {"odd", has_parity<1>},
      {"divisibleby", is_divisible},
      {"sameas", is_same},
      {"in", stands_in_relation<Operator::in>},
      {"==", stands_in_relation<Operator::equal>},
      {"eq", stands_in_relation<Operator::equal>},
      {"equalto", stands_in_relation<Operator::equal>},
      {"!=", stands_in_relation<Operator::not_equal>},
      {"ne", stands_in_relation<Operator::not_equal>},
      {"<", stands_in_relation<Operator::less>},
      {"lt", stands_in_relation<Operator::less>},
      {"lessthan", stands_in_relation<Operator::less>},
      {"<=", stands_in_relation<Operator::less_or_equal>},
      {"le", stands_in_relation<Operator::less_or_equal>},
      {">", stands_in_relation<Operator::greater>},
      {"gt", stands_in_relation<Operator::greater>},
      {"greaterthan", stands_in_relation<Operator::greater>},
      {">=", stands_in_relation<Operator::greater_or_equal>},
      {"ge", stands_in_relation<Operator::greater_or_equal>},
  });
}();

}  // namespace

Builtin find_test(std::string_view name) { return find_builtin(kTests, name); }

}  // namespace varve::jinja
