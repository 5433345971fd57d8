// What a template can call by name: filters, tests, methods and global functions.
#pragma once

#include <functional>
#include <optional>

#include "server/jinja/value.h"

namespace varve::jinja {

// `subject` stands before the bar, the `is` or the dot.
using Builtin = Value (*)(const Value& subject, const Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

// Each is null if there is none.
Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name);
Builtin find_filter(std::string_view name);
Builtin find_test(std::string_view name);

// Bound to `value`. Nothing if Python's type has no such attribute, and undefined if the sandbox
// hides it because it would change the value.
std::optional<Value> find_method(const Value& value, std::string_view name);

// Undefined if there is none. strftime_now() tells of `unix_time_s`, in UTC.
Value find_function(std::string_view name, int64_t unix_time_s);

Value make_function(std::function<Value(const Arguments&)> function);

inline bool is_set(const Value* argument) { return argument != nullptr && argument->is_true(); }

}  // namespace varve::jinja
