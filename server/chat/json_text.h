#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/protocol/text.h"

// JSON as text, in its own key order. All of it takes linear time and no recursion.
namespace varve::chat {

// Of a valid value, by JSON Schema's names; "number" for any number.
std::string_view json_type(std::string_view json);

// As Python's json.dumps writes it, which is what models were trained on. Nothing if invalid.
std::optional<std::string> spaced_json(std::string_view json, int indent = 0);

struct JsonMember {
  std::string key;   // empty in an array
  std::string json;  // spaced
  std::string text;  // a string's value; for any other kind, the same as `json`
};

// The members of an object or the elements of an array. Nothing for other or invalid text.
std::optional<std::vector<JsonMember>> json_members(std::string_view json);
// The same, for an object alone.
std::optional<std::vector<JsonMember>> json_object(std::string_view json);
// Null if there is none.
const JsonMember* find_member(const std::vector<JsonMember>& members, std::string_view key);

// Mends what models get wrong in one value: raw line breaks and stray backslashes in strings,
// single quotes, Python's constants, trailing commas, too few or too many closing brackets.
// Spaced; nothing if that does not make it valid.
std::optional<std::string> repair_json(std::string_view text);

// How deeply a valid value nests.
int json_depth(std::string_view json);

}  // namespace varve::chat
