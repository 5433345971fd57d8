// The binary operators, and looking into a value with a dot, an index or a slice.
#pragma once

#include "server/jinja/value.h"

namespace varve::jinja {

enum class Operator : uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_or_equal,
  greater,
  greater_or_equal,
  in,
  not_in,
};

// A string that is moved into `left` grows in place, so that a + b + c copies each part once.
Value apply(Operator op, Value left, const Value& right, Budget& budget);

// As in jinja2, a dot prefers a method to an item of the same name, and an index prefers the item.
// What is missing is undefined.
Value get_attribute(const Value& value, std::string_view name);
Value get_item(const Value& value, const Value& key, Budget& budget);
// A bound that is left out is none.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step,
                Budget& budget);

}  // namespace varve::jinja
