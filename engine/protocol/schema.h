#pragma once

#include <algorithm>
#include <string_view>
#include <tuple>

// The names under which things are recorded. They are the format: a name never changes, and the
// reader leaves a field that a recording lacks at its default. A struct that gains a field does not
// compile until its VARVE_RECORD line names it too, in the same order, so nothing is recorded, or
// left out, by accident. A class with private members has Schema as its friend.
namespace varve::wire {

template <class T>
struct Schema;

template <class Enum>
constexpr bool count_from_zero(std::initializer_list<Enum> values) {
  int expected = 0;
  return std::ranges::all_of(values,
                             [&](Enum value) { return static_cast<int>(value) == expected++; });
}

// Removes the first name from "a, b_, c", and returns it without a member's underscore.
constexpr std::string_view take_name(std::string_view& names) {
  const std::string_view name = names.substr(0, names.find(','));
  names.remove_prefix(std::min(name.size() + 2, names.size()));
  return name.substr(0, name.size() - (name.ends_with('_') ? 1 : 0));
}

// Calls visit(name, field) for each field.
template <class T>
void for_each_field(T& value, auto&& visit) {
  using Described = Schema<std::remove_const_t<T>>;
  [[maybe_unused]] std::string_view names = Described::kFields;
  std::apply([&](auto&... field) { (visit(take_name(names), field), ...); },
             Described::fields(value));
}

// What occurs by the thousand is written as an array of its fields, without their names.
inline constexpr std::string_view kRow = "[]";

}  // namespace varve::wire

// These two are used in the namespace varve. `name` is for an alternative of a variant.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names
#define VARVE_RECORD(Type, name, ...)                         \
  template <>                                                 \
  struct wire::Schema<Type> {                                 \
    static constexpr std::string_view kName = name;           \
    static constexpr std::string_view kFields = #__VA_ARGS__; \
    static auto fields([[maybe_unused]] auto& whole) {        \
      __VA_OPT__(auto& [__VA_ARGS__] = whole;)                \
      return std::tie(__VA_ARGS__);                           \
    }                                                         \
  }

// A value that is added at the end of an enum has to be added by hand.
#define VARVE_RECORD_ENUM(Type, ...)                          \
  template <>                                                 \
  struct wire::Schema<Type> {                                 \
    static constexpr std::string_view kValues = #__VA_ARGS__; \
    static_assert(                                            \
        [] {                                                  \
          using enum Type;                                    \
          return wire::count_from_zero({__VA_ARGS__});        \
        }(),                                                  \
        "a value is missing or out of order");                \
  }
// NOLINTEND(bugprone-macro-parentheses)
