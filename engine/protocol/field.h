// Reads JSON field by field, and says where it is wrong: requests, config files, checkpoints, the
// hub's answers, traces and recordings. Time and memory are linear in the text. Files that varve
// both writes and lets people edit list their fields with json_fields.h instead.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/protocol/parsed_json.h"

namespace varve {

class FileSystem;
class JsonDocument;

// A place in a document, such as messages[2].content. Null counts as absent. A getter that finds
// the wrong thing notes the first such problem in the document and returns an empty value, so a
// parser reads on and checks once at its end.
class Field {
 public:
  Field operator[](std::string_view key) const;
  Field required() const;

  bool present() const { return value_ != nullptr && !is_null(); }
  bool is_null() const { return value_ != nullptr && value_->kind == JsonValue::Kind::null; }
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
  Budget& budget() const;
  // The first so far, in the whole document.
  const Status& problem() const;

  // Notes a problem in the caller's own words.
  void fail(Error error) const;
  // "'messages[2].role' " + why
  void reject(std::string_view why) const;
  // "'...' must be " + expected + ", not " + what is there
  void expected(std::string_view what) const;

 private:
  friend class JsonDocument;

  Field(const JsonValue* value, std::string path, JsonDocument& document)
      : value_(value), path_(std::move(path)), document_(&document) {}
  Field child(const JsonValue* value, std::string_view key) const;

  const JsonValue* value_;
  std::string path_;
  JsonDocument* document_;
};

// A parsed text, which its fields point into. If the text is not JSON, that is the problem, and the
// root is absent.
class JsonDocument {
 public:
  JsonDocument(std::string_view text, const JsonRules& rules, Budget* budget = nullptr);

  Field root() { return {json_ ? &json_->root() : nullptr, "", *this}; }
  const Status& problem() const { return problem_; }

 private:
  friend class Field;

  Budget own_budget_;
  Budget& budget_;
  std::optional<ParsedJson> json_;
  Status problem_;
};

// Parses `text`, which must be an object, for `read`, and returns the first problem that it notes.
Status read_json(std::string_view text, const std::function<void(const Field&)>& read,
                 Budget* budget = nullptr, const JsonRules& rules = {});

// The file holds one object, in at most 256 MiB.
Result<std::unique_ptr<JsonDocument>> read_json_file(FileSystem& files, const std::string& path);

}  // namespace varve
