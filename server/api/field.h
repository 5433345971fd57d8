// Reads a request's JSON, and says where it is wrong.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/api/parsed_json.h"

namespace varve::api {

// A place in a request, such as messages[2].content. Null counts as absent. A getter that finds
// the wrong thing notes the first such problem in its Reading and returns an empty value, so a
// parser reads on and checks once at its end.
class Field {
 public:
  // What the fields of one text share.
  struct Reading {
    Budget& budget;
    Status problem;
  };

  Field(const JsonValue& root, Reading& reading) : Field(&root, "", reading) {}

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
  Field item(size_t index) const;  // absent past the end; it passes over those before
  std::vector<std::pair<std::string, Field>> members() const;
  // The value as JSON, or "" if it is absent.
  std::string json_text() const;

  // For a parser that makes much of a field.
  Budget& budget() const { return reading_->budget; }

  // "'messages[2].role' " + why
  void reject(std::string_view why) const;
  // "'...' must be " + expected + ", not " + what is there
  void expected(std::string_view what) const;

 private:
  Field(const JsonValue* value, std::string path, Reading& reading);

  const JsonValue* value_;
  std::string path_;
  Reading* reading_;
};

// Parses `text`, which must be an object, for `read`, and returns the first problem that it notes.
Status read_json(std::string_view text, const std::function<void(const Field&)>& read,
                 Budget* budget = nullptr, size_t most_values = kMaxJsonValues);

}  // namespace varve::api
