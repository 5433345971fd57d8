// jinja2's filters, as far as chat templates have a use for them.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

#include "server/jinja/builtins.h"
#include "server/jinja/json.h"
#include "server/jinja/operators.h"
#include "server/jinja/printing.h"
#include "server/jinja/strings.h"

namespace varve::jinja {
namespace {

// For filters without parameters.
template <auto kFunction>
Value plain_filter(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return kFunction(subject, arguments.budget);
}

Value default_filter(const Value& subject, const Arguments& arguments) {
  const auto [fallback, if_false] = arguments.bind({"default_value", "boolean"});
  if (!subject.is(Kind::undefined) && (subject.is_true() || !is_set(if_false))) return subject;
  return fallback != nullptr ? *fallback : Value::string(arguments.budget, "");
}

// Strings

Value mark_safe(const Value& subject, Budget& budget) {
  return to_string(subject, budget).as_safe();
}

Value escape(const Value& subject, Budget& budget) {
  return escape_html(to_string(subject, budget), budget);
}

template <Case kWanted>
Value in_case(const Value& subject, Budget& budget) {
  return change_case(to_string(subject, budget), kWanted, budget);
}

Value trim_filter(const Value& subject, const Arguments& arguments) {
  return strip(to_string(subject, arguments.budget), Ends::both, arguments.bind({"chars"})[0],
               arguments.budget);
}

Value replace_filter(const Value& subject, const Arguments& arguments) {
  Budget& budget = arguments.budget;
  const auto [old, with, limit] = arguments.bind({"old", "new", "count"}, 2);
  return replace(to_string(subject, budget), to_string(*old, budget), to_string(*with, budget),
                 limit != nullptr && !limit->is(Kind::none) ? limit->as_integer() : -1, budget);
}

Value format_filter(const Value& subject, const Arguments& arguments) {
  if (!arguments.named.empty()) unsupported("the filter 'format' with named arguments");
  return percent_format(to_string(subject, arguments.budget), arguments.positional,
                        arguments.budget);
}

Value indent_filter(const Value& subject, const Arguments& arguments) {
  Budget& budget = arguments.budget;
  const auto [width, first, blank] = arguments.bind({"width", "first", "blank"});
  Value margin = width != nullptr ? *width : Value::integer(4);
  if (!margin.is(Kind::string)) {
    margin = apply(Operator::multiply, Value::string(budget, " "), margin, budget);
  }
  const Value lines =
      split_lines(std::move(Text(budget).append(subject.text()).append("\n")), budget);
  Text out(budget);
  for (const Value& line : lines.list().items()) {
    const bool is_first = &line == lines.list().items().data();
    if (!is_first) out.append("\n");
    if (is_first ? is_set(first) : is_set(blank) || line.is_true()) out.append(margin.text());
    out.append(line.text());
  }
  return Value(std::move(out)).as_safe(subject.is_safe());
}

// Numbers

template <class Number>
std::optional<Number> read_number(std::string_view text, Budget& budget) {
  budget.spend_on_characters(text.size());
  text = strip_space(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  std::string digits;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool groups = text[i] == '_' && i > 0 && i + 1 < text.size() && is_digit(text[i - 1]) &&
                        is_digit(text[i + 1]);
    if (!groups) digits += text[i];
  }
  Number number{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (end != digits.data() + digits.size() || digits.empty()) return std::nullopt;
  if (error != std::errc()) unsupported("a number of that size");
  return number;
}

std::optional<double> to_real(const Value& subject, Budget& budget) {
  if (subject.is(Kind::string) || subject.is(Kind::huge_integer)) {
    return read_number<double>(subject.bytes(), budget);
  }
  if (subject.is_number() || subject.is(Kind::undefined)) return subject.as_real();
  return std::nullopt;
}

Value float_filter(const Value& subject, const Arguments& arguments) {
  const auto [fallback] = arguments.bind({"default"});
  if (const auto real = to_real(subject, arguments.budget)) return Value::real(*real);
  return fallback != nullptr ? *fallback : Value::real(0);
}

Value int_filter(const Value& subject, const Arguments& arguments) {
  const auto [fallback, base] = arguments.bind({"default", "base"});
  if (base != nullptr) unsupported("the filter 'int' with a base");
  if (subject.is(Kind::huge_integer)) return subject;
  if (subject.is_integer()) return Value::integer(subject.as_integer());
  if (subject.is(Kind::string)) {
    const auto whole = read_number<int64_t>(subject.bytes(), arguments.budget);
    if (whole) return Value::integer(*whole);
  }
  const std::optional<double> real = to_real(subject, arguments.budget);
  if (!real || !std::isfinite(*real)) return fallback != nullptr ? *fallback : Value::integer(0);
  if (std::abs(*real) >= 0x1p63) unsupported("a number of that size");
  return Value::integer(static_cast<int64_t>(*real));
}

Value absolute(const Value& subject, Budget& budget) {
  const Value sign = Value::integer(std::signbit(subject.as_real()) ? -1 : 1);
  return apply(Operator::multiply, subject, sign, budget);
}

Value round_filter(const Value& subject, const Arguments& arguments) {
  const auto [precision, method] = arguments.bind({"precision", "method"});
  const int64_t digits = precision != nullptr ? precision->as_integer() : 0;
  if (digits < 0 || digits > 20 || (method != nullptr && method->bytes() != "common")) {
    unsupported("this way of rounding");
  }
  if (subject.is_integer()) return Value::integer(subject.as_integer());
  const std::string rounded = fmt::format("{:.{}f}", subject.as_real(), digits);
  return Value::real(*read_number<double>(rounded, arguments.budget));
}

// Lists

// Follows a path such as "function.name", which may be null or none, to the item itself.
Value part_of(Value item, const Value* path, Budget& budget, const Value* fallback = nullptr) {
  if (path == nullptr || path->is(Kind::none)) return item;
  const Value dot = Value::string(budget, ".");
  const Value keys = path->is(Kind::string) ? split(*path, &dot, -1, Ends::left, budget)
                                            : Value(std::move(List(budget).add(*path)));
  for (const Value& key : keys.list().items()) {
    const bool is_index = key.is(Kind::string) && key.is_true() &&
                          key.bytes().find_first_not_of("0123456789") == std::string_view::npos;
    item = get_item(item, is_index ? int_filter(key, {budget}) : key, budget);
    if (item.is(Kind::undefined) && fallback != nullptr && !fallback->is(Kind::none)) {
      item = *fallback;
    }
  }
  return item;
}

// What items are ordered and told apart by.
List keys_of(const Value& items, const Value* path, const Value* case_sensitive, Budget& budget) {
  if (path != nullptr && path->is(Kind::string) &&
      path->bytes().find(',') != std::string_view::npos) {
    unsupported("sorting by several attributes");
  }
  List keys(budget);
  for (const Value& item : items.list().items()) {
    const Value key = part_of(item, path, budget);
    keys.add(key.is(Kind::string) && !is_set(case_sensitive) ? change_case(key, Case::lower, budget)
                                                             : key);
  }
  return keys;
}

Value sorted_by(const Value& items, const List& keys, bool descending, Budget& budget) {
  std::vector<size_t> order(keys.items().size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) {
    const Value& first = keys.items()[descending ? b : a];
    const Value& second = keys.items()[descending ? a : b];
    return !equal(first, second, budget) && less(first, second, budget);
  });
  List sorted(budget);
  for (const size_t index : order) sorted.add(items.list().items()[index]);
  return sorted;
}

Value sort_filter(const Value& subject, const Arguments& arguments) {
  Budget& budget = arguments.budget;
  const auto [reverse, exact, path] = arguments.bind({"reverse", "case_sensitive", "attribute"});
  const Value items = iterate(subject, budget);
  return sorted_by(items, keys_of(items, path, exact, budget), is_set(reverse), budget);
}

Value dictsort_filter(const Value& subject, const Arguments& arguments) {
  Budget& budget = arguments.budget;
  const auto [exact, by, reverse] = arguments.bind({"case_sensitive", "by", "reverse"});
  const Value pairs = pairs_of(subject.dict(), budget);
  const Value place = Value::integer(by != nullptr && by->bytes() == "value" ? 1 : 0);
  return sorted_by(pairs, keys_of(pairs, &place, exact, budget), is_set(reverse), budget);
}

Value unique_filter(const Value& subject, const Arguments& arguments) {
  Budget& budget = arguments.budget;
  const auto [exact, path] = arguments.bind({"case_sensitive", "attribute"});
  const Value items = iterate(subject, budget);
  const List keys = keys_of(items, path, exact, budget);
  Dict seen(budget);
  List firsts(budget);
  for (size_t i = 0; i < keys.items().size(); ++i) {
    if (seen.find(keys.items()[i]) != nullptr) continue;
    seen.set(keys.items()[i], {});
    firsts.add(items.list().items()[i]);
  }
  return {std::move(firsts), Kind::generator};
}

template <Operator kBetter>
Value extreme_filter(const Value& subject, const Arguments& arguments) {
  Budget& budget = arguments.budget;
  const auto [exact, path] = arguments.bind({"case_sensitive", "attribute"});
  const Value items = iterate(subject, budget);
  const List keys = keys_of(items, path, exact, budget);
  size_t best = 0;
  for (size_t i = 1; i < keys.items().size(); ++i) {
    if (apply(kBetter, keys.items()[i], keys.items()[best], budget).is_true()) best = i;
  }
  return keys.items().empty() ? Value() : items.list().items()[best];
}

Value sum_filter(const Value& subject, const Arguments& arguments) {
  Budget& budget = arguments.budget;
  const auto [path, start] = arguments.bind({"attribute", "start"});
  const Value items = iterate(subject, budget);
  Value sum = start != nullptr ? *start : Value::integer(0);
  for (const Value& item : items.list().items()) {
    budget.spend();
    sum = apply(Operator::add, std::move(sum), part_of(item, path, budget), budget);
  }
  return sum;
}

Value join_filter(const Value& subject, const Arguments& arguments) {
  const auto [separator, path] = arguments.bind({"d", "attribute"});
  const Value all = iterate(subject, arguments.budget);
  Text joined(arguments.budget);
  for (const Value& item : all.list().items()) {
    arguments.budget.spend();
    if (separator != nullptr && &item != all.list().items().data()) print(*separator, joined);
    print(part_of(item, path, arguments.budget), joined);
  }
  return joined;
}

Value count_of(const Value& subject, Budget& budget) {
  return Value::integer(length(subject, budget));
}

Value to_list(const Value& subject, Budget& budget) {
  if (subject.is(Kind::list)) return subject;
  const Value all = iterate(subject, budget);
  List copy(budget);
  for (const Value& item : all.list().items()) copy.add(item);
  return copy;
}

template <int kIndex>
Value item_at(const Value& subject, Budget& budget) {
  const bool can_index = subject.is(Kind::string) || subject.is_sequence();
  return get_item(can_index ? subject : to_list(subject, budget), Value::integer(kIndex), budget);
}

Value reversed(const Value& subject, Budget& budget) {
  const Value none = Value::none();
  if (subject.is(Kind::string)) return get_slice(subject, none, none, Value::integer(-1), budget);
  const Value all = iterate(subject, budget);
  List items(budget);
  for (size_t i = all.list().items().size(); i-- > 0;) items.add(all.list().items()[i]);
  return {std::move(items), subject.is(Kind::generator) ? Kind::list : Kind::generator};
}

Value pairs_if_defined(const Value& subject, Budget& budget) {
  if (subject.is(Kind::undefined)) return {List(budget), Kind::generator};
  return {pairs_of(subject.dict(), budget), Kind::generator};
}

// The filter or test that the argument at `at` names, with the arguments after it.
std::function<Value(const Value&)> call_by_name(Builtin (*lookup)(std::string_view),
                                                const Arguments& arguments, size_t at) {
  const std::string_view name = arguments.positional[at].bytes();
  Arguments rest = arguments;
  rest.positional.erase(rest.positional.begin(), rest.positional.begin() + at + 1);
  const Builtin function = lookup(name);
  // map('map', 'map', ...) would recurse without a bound.
  if (function == nullptr || name == "map") unsupported(fmt::format("'{:.100}'", name));
  return [function, rest](const Value& item) { return function(item, rest); };
}

Value map_filter(const Value& subject, const Arguments& arguments) {
  Budget& budget = arguments.budget;
  std::function<Value(const Value&)> change;
  if (arguments.positional.empty()) {
    const auto bound = arguments.bind({"attribute", "default"}, 1);
    change = [&, bound](const Value& item) { return part_of(item, bound[0], budget, bound[1]); };
  } else {
    change = call_by_name(find_filter, arguments, 0);
  }
  const Value all = iterate(subject.is_true() ? subject : Value(), budget);
  List changed(budget);
  for (const Value& item : all.list().items()) changed.add(change(item));
  return {std::move(changed), Kind::generator};
}

template <bool kKeep, bool kByAttribute>
Value select_filter(const Value& subject, const Arguments& arguments) {
  Budget& budget = arguments.budget;
  if (kByAttribute && arguments.positional.empty()) fail("the attribute's name is missing");
  const Value* path = kByAttribute ? arguments.positional.data() : nullptr;
  const size_t test_at = kByAttribute ? 1 : 0;
  const auto test =
      arguments.positional.size() > test_at ? call_by_name(find_test, arguments, test_at) : nullptr;
  const Value all = iterate(subject.is_true() ? subject : Value(), budget);
  List kept(budget);
  for (const Value& item : all.list().items()) {
    budget.spend();
    const Value part = part_of(item, path, budget);
    if ((test ? test(part) : part).is_true() == kKeep) kept.add(item);
  }
  return {std::move(kept), Kind::generator};
}

constexpr auto kFilters = std::to_array<NamedBuiltin>({
    {"abs", plain_filter<absolute>},
    {"capitalize", plain_filter<in_case<Case::capitalized>>},
    {"count", plain_filter<count_of>},
    {"d", default_filter},
    {"default", default_filter},
    {"dictsort", dictsort_filter},
    {"e", plain_filter<escape>},
    {"escape", plain_filter<escape>},
    {"first", plain_filter<item_at<0>>},
    {"float", float_filter},
    {"format", format_filter},
    {"indent", indent_filter},
    {"int", int_filter},
    {"items", plain_filter<pairs_if_defined>},
    {"join", join_filter},
    {"last", plain_filter<item_at<-1>>},
    {"length", plain_filter<count_of>},
    {"list", plain_filter<to_list>},
    {"lower", plain_filter<in_case<Case::lower>>},
    {"map", map_filter},
    {"max", extreme_filter<Operator::greater>},
    {"min", extreme_filter<Operator::less>},
    {"reject", select_filter<false, false>},
    {"rejectattr", select_filter<false, true>},
    {"replace", replace_filter},
    {"reverse", plain_filter<reversed>},
    {"round", round_filter},
    {"safe", plain_filter<mark_safe>},
    {"select", select_filter<true, false>},
    {"selectattr", select_filter<true, true>},
    {"sort", sort_filter},
    {"string", plain_filter<to_string>},
    {"sum", sum_filter},
    {"title", plain_filter<in_case<Case::title_filter>>},
    {"tojson", to_json},
    {"trim", trim_filter},
    {"unique", unique_filter},
    {"upper", plain_filter<in_case<Case::upper>>},
});

}  // namespace

Builtin find_filter(std::string_view name) { return find_builtin(kFilters, name); }

}  // namespace varve::jinja
