// The names under which things are recorded. The strings in the VARVE_RECORD lines are the format,
// and never change; the members beside them may be renamed and reordered freely. The reader leaves
// a field that a recording lacks at its default. A class with private members has Schema as its
// friend.
#pragma once

#include <algorithm>
#include <array>
#include <boost/preprocessor/repetition/enum_params.hpp>
#include <boost/preprocessor/variadic/size.hpp>
#include <string_view>
#include <utility>

namespace varve::wire {

template <class T>
struct Schema;

// What occurs by the thousand is written as an array of its fields, in the order of their listing.
inline constexpr std::string_view kRow = "[]";

template <class Enum>
struct NamedValue {
  std::string_view name;
  Enum value;
};

}  // namespace varve::wire

// These two are used in the namespace varve.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and statements

// VARVE_RECORD(Cancelled, "cancelled", field("id", it.id), ...). `name` is kRow, or what an
// alternative of a variant is called. The structured binding only counts: a type that gains a
// member does not compile until it is listed, so that nothing is left out by accident.
#define VARVE_RECORD(Type, name, ...)                                                           \
  template <>                                                                                   \
  struct wire::Schema<Type> {                                                                   \
    static constexpr std::string_view kName = name;                                             \
    static void for_each_field([[maybe_unused]] auto& it, [[maybe_unused]] const auto& field) { \
      __VA_OPT__([[maybe_unused]] auto& [VARVE_NAMES_FOR(__VA_ARGS__)] = it; __VA_ARGS__;)      \
    }                                                                                           \
  }
#define VARVE_NAMES_FOR(...) BOOST_PP_ENUM_PARAMS(BOOST_PP_VARIADIC_SIZE(__VA_ARGS__), member)

// VARVE_RECORD_ENUM(Ending, {"none", none}, ...). A value that is missing does not compile, unless
// it is the enum's last.
#define VARVE_RECORD_ENUM(Type, ...)                                                     \
  template <>                                                                            \
  struct wire::Schema<Type> {                                                            \
    static constexpr auto kValues = [] {                                                 \
      using enum Type;                                                                   \
      return std::to_array<wire::NamedValue<Type>>({__VA_ARGS__});                       \
    }();                                                                                 \
    static_assert(std::ranges::max(kValues, {}, &wire::NamedValue<Type>::value).value == \
                      static_cast<Type>(kValues.size() - 1),                             \
                  "a value is missing");                                                 \
  }
// NOLINTEND(bugprone-macro-parentheses)
