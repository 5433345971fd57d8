// JSON, laid out flat for Field to read. A tree of nlohmann/json's takes time that is quadratic in
// an object's keys, copies nested objects as they grow, and cannot be stopped.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/seam/budget.h"

namespace varve {

inline constexpr size_t kMaxJsonDepth = 64;

// The defaults are those for a request.
struct JsonRules {
  size_t most_values = 200'000;
  size_t most_members = 4096;  // of one object
  // Invalid UTF-8 and halves of surrogate pairs become U+FFFD, and are no error: clients that cut a
  // tool's output short produce both.
  bool repairs_text = true;
};
// For what a program has written, and whose size in bytes has a limit.
inline constexpr JsonRules kJsonInFiles{SIZE_MAX, SIZE_MAX, false};

// An array is followed by its items, and an object by its keys and values in turn.
struct JsonValue {
  enum class Kind : uint8_t { null, boolean, integer, large_integer, real, text, array, object };

  Kind kind : 8 = Kind::null;
  uint64_t size : 56 = 0;  // of a text, its bytes; of an array or an object, all that it holds
  union {
    int64_t integer = 0;  // also a boolean, or the bits of an integer past INT64_MAX
    double real;
    const char* bytes;
  };

  std::string_view text() const { return {bytes, size}; }
  // Its contents lie from this + 1 to there.
  const JsonValue* end() const { return this + 1 + (kind >= Kind::array ? size : 0); }
  // Of an object, in their order. A key that is repeated keeps its first place and its last value.
  std::vector<std::pair<std::string_view, const JsonValue*>> members() const;
  // Appends it as JSON, on one line.
  void write(std::string& out) const;
};

class ParsedJson {
 public:
  // A byte-order mark is allowed.
  static Result<ParsedJson> parse(std::string_view text, const JsonRules& rules, Budget& budget);

  const JsonValue& root() const { return values_.front(); }

 private:
  class Reader;

  std::vector<JsonValue> values_;
  std::vector<char> texts_;  // never grows beyond its first capacity, since values point into it
};

}  // namespace varve
