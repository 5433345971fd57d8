// A JSON value that keeps the order of its keys and the spelling of its numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace varve::schema {

// A set of the kinds of value. They are finer than JSON Schema's types, so that no two overlap.
using Kinds = uint8_t;
inline constexpr Kinds kNull = 1;
inline constexpr Kinds kTrue = 2;
inline constexpr Kinds kFalse = 4;
inline constexpr Kinds kInteger = 8;
inline constexpr Kinds kFraction = 16;
inline constexpr Kinds kString = 32;
inline constexpr Kinds kArray = 64;
inline constexpr Kinds kObject = 128;
inline constexpr Kinds kBoolean = kTrue | kFalse;
inline constexpr Kinds kNumber = kInteger | kFraction;
inline constexpr Kinds kAnyKind = 255;

struct Value {
  Kinds kind = kNull;
  double number = 0;
  std::string key;           // if it is a member of an object
  std::string text;          // a string's content, or a number's spelling
  std::vector<Value> items;  // an array's elements, or an object's members

  bool is(Kinds kinds) const { return (kind & kinds) != 0; }
  // Null if there is no such member.
  const Value* find(std::string_view name) const;
};

inline constexpr size_t kMaxValueDepth = 64;

// Nothing if `json` is invalid, or nests deeper than kMaxValueDepth.
std::optional<Value> parse_value(std::string_view json);

// A JSON string.
std::string quote(std::string_view text);
// With the spaces that Python's json.dumps writes.
std::string spelling(const Value& value);
// The same text for values that JSON Schema takes as equal, such as 1 and 1.0.
std::string identity(const Value& value);
// Where `part` is in `whole`, as in "properties.id.pattern".
std::string path_to(const Value& part, const Value& whole);

}  // namespace varve::schema
