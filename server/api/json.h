#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/runtime/status.h"

namespace varve::api {

// Keeps the order of keys, which reaches the prompt through tool schemas.
using Json = nlohmann::ordered_json;

inline constexpr size_t kMaxJsonDepth = 64;
inline constexpr size_t kMaxJsonValues = 200'000;
inline constexpr size_t kMaxJsonMembers = 4096;  // of one object

// On one line. Never throws: invalid UTF-8 becomes U+FFFD.
std::string to_text(const Json& json);

// A place in a request, such as messages[2].content. Null counts as absent. A getter that finds
// the wrong thing notes the first such problem in `problem` and returns an empty value, so a
// parser reads on and checks once at its end.
class Field {
 public:
  Field(const Json& root, Status& problem) : Field(&root, "", problem) {}

  Field operator[](std::string_view key) const;
  Field required() const;

  bool present() const { return value_ != nullptr; }
  bool is_text() const;
  bool is_array() const;
  bool is_object() const;

  std::string text() const;
  std::optional<bool> boolean() const;
  std::optional<double> number(double low, double high) const;
  std::optional<int64_t> integer(int64_t low = INT64_MIN, int64_t high = INT64_MAX) const;
  std::vector<int64_t> integers(int64_t low, int64_t high) const;
  std::vector<Field> items() const;
  Field item(size_t index) const;  // absent past the end
  std::vector<std::pair<std::string, Field>> members() const;
  // The value as JSON, or "" if it is absent.
  std::string json_text() const;

  // "'messages[2].role' " + why
  void reject(std::string_view why) const;
  // "'...' must be " + expected + ", not " + what is there
  void expected(std::string_view what) const;

 private:
  Field(const Json* value, std::string path, Status& problem);

  const Json* value_;
  std::string path_;
  Status* problem_;
};

// Parses `text`, an object within the limits above, for `read`, and returns the first problem that
// it notes. Invalid UTF-8 and halves of surrogate pairs become U+FFFD: clients that cut a tool's
// output short produce both.
Status read_json(std::string_view text, const std::function<void(const Field&)>& read,
                 size_t most_values = kMaxJsonValues);

}  // namespace varve::api
