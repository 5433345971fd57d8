#include "engine/protocol/field.h"

#include <cmath>

#include "engine/seam/files.h"

namespace varve {
namespace {

using ValueKind = JsonValue::Kind;

std::string shortened(std::string_view text, size_t limit) {
  return std::string(text.substr(0, limit)) + (text.size() > limit ? "..." : "");
}

std::optional<double> as_real(const JsonValue& value) {
  if (value.kind == ValueKind::real) return value.real;
  if (value.kind == ValueKind::integer) return static_cast<double>(value.integer);
  if (value.kind != ValueKind::large_integer) return std::nullopt;
  return static_cast<double>(static_cast<uint64_t>(value.integer));
}

// An unsigned seed past INT64_MAX wraps, and keeps its bits.
std::optional<int64_t> as_integer(const JsonValue& value, int64_t low, int64_t high) {
  std::optional<int64_t> number;
  if (value.kind == ValueKind::integer || value.kind == ValueKind::large_integer) {
    number = value.integer;
  } else if (value.kind == ValueKind::real && value.real == std::floor(value.real) &&
             std::abs(value.real) < 0x1p53) {
    number = static_cast<int64_t>(value.real);
  }
  return number >= low && number <= high ? number : std::nullopt;
}

}  // namespace

JsonDocument::JsonDocument(std::string_view text, const JsonRules& rules, Budget* budget)
    : own_budget_(text.size()), budget_(budget != nullptr ? *budget : own_budget_) {
  Result<ParsedJson> parsed = ParsedJson::parse(text, rules, budget_);
  problem_ = parsed.status();
  if (parsed.ok()) json_ = *std::move(parsed);
}

Status read_json(std::string_view text, const std::function<void(const Field&)>& read,
                 Budget* budget, const JsonRules& rules) {
  JsonDocument json(text, rules, budget);
  VARVE_TRY(json.problem());
  if (!json.root().is_object()) json.root().expected("an object");
  read(json.root());
  return json.problem();
}

Result<std::unique_ptr<JsonDocument>> read_json_file(FileSystem& files, const std::string& path) {
  VARVE_ASSIGN(const std::string text, read_file(files, path, 256 * kMiB));
  auto json = std::make_unique<JsonDocument>(text, kJsonInFiles);
  if (!json->root().is_object()) json->root().expected("an object");
  if (!json->problem().ok()) return json->problem().error().within(path);
  return json;
}

Budget& Field::budget() const { return document_->budget_; }
const Status& Field::problem() const { return document_->problem_; }

Field Field::child(const JsonValue* value, std::string_view key) const {
  const std::string shown = shortened(key, 64);
  return {value, path_.empty() ? shown : path_ + "." + shown, *document_};
}

Field Field::operator[](std::string_view key) const {
  const JsonValue* member = nullptr;
  if (is_object()) {
    for (const JsonValue* name = value_ + 1; name != value_->end(); name = name[1].end()) {
      if (name->text() == key) member = name + 1;
    }
  } else if (present()) {
    expected("an object");
  }
  return child(member, key);
}

Field Field::required() const {
  if (!present()) reject("is required");
  return *this;
}

bool Field::is_text() const { return present() && value_->kind == ValueKind::text; }
bool Field::is_array() const { return present() && value_->kind == ValueKind::array; }
bool Field::is_object() const { return present() && value_->kind == ValueKind::object; }

std::string Field::text() const {
  if (is_text()) return std::string(value_->text());
  if (present()) expected("a string");
  return "";
}

std::optional<bool> Field::boolean() const {
  if (present() && value_->kind == ValueKind::boolean) return value_->integer != 0;
  if (present()) expected("true or false");
  return std::nullopt;
}

std::optional<double> Field::number(double low, double high) const {
  if (!present()) return std::nullopt;
  if (const auto number = as_real(*value_); number >= low && number <= high) return number;
  expected(fmt::format("a number from {} to {}", low, high));
  return std::nullopt;
}

std::optional<int64_t> Field::integer(int64_t low, int64_t high) const {
  if (!present()) return std::nullopt;
  if (const auto number = as_integer(*value_, low, high)) return number;
  if (high != INT64_MAX) {
    expected(fmt::format("a whole number from {} to {}", low, high));
  } else {
    expected(low == INT64_MIN ? "a whole number"
                              : fmt::format("a whole number of {} or more", low));
  }
  return std::nullopt;
}

std::vector<int64_t> Field::integers(int64_t low, int64_t high) const {
  std::vector<int64_t> numbers;
  if (!is_array()) {
    if (present()) expected("an array");
    return numbers;
  }
  numbers.reserve(value_->size);
  for (const JsonValue* value = value_ + 1; value != value_->end(); value = value->end()) {
    const std::optional<int64_t> number = as_integer(*value, low, high);
    if (!number) {
      // Only a wrong item is given a path, which takes far longer than reading it.
      item(numbers.size()).required().integer(low, high);
      return {};
    }
    numbers.push_back(*number);
  }
  return numbers;
}

std::vector<Field> Field::items() const {
  std::vector<Field> items;
  if (!is_array()) {
    if (present()) expected("an array");
    return items;
  }
  for (const JsonValue* item = value_ + 1; item != value_->end(); item = item->end()) {
    items.push_back(Field(item, fmt::format("{}[{}]", path_, items.size()), *document_));
  }
  return items;
}

Field Field::item(size_t index) const {
  std::string path = fmt::format("{}[{}]", path_, index);
  if (!is_array()) return {nullptr, std::move(path), *document_};
  const JsonValue* item = value_ + 1;
  for (; index > 0 && item != value_->end(); --index) item = item->end();
  return {item != value_->end() ? item : nullptr, std::move(path), *document_};
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  std::vector<std::pair<std::string, Field>> members;
  if (!is_object()) {
    if (present()) expected("an object");
    return members;
  }
  for (const auto& [key, value] : value_->members()) members.emplace_back(key, child(value, key));
  return members;
}

std::string Field::json_text() const {
  std::string text;
  if (present()) value_->write(text);
  return text;
}

void Field::fail(Error error) const {
  if (problem().ok()) document_->problem_ = std::move(error);
}

void Field::reject(std::string_view why) const {
  fail(path_.empty() ? make_error(ErrorCode::invalid_input, "the JSON {}", why)
                     : make_error(ErrorCode::invalid_input, "'{}' {}", path_, why));
}

void Field::expected(std::string_view what) const {
  if (!problem().ok()) return;
  const std::string found = !present()    ? "null"
                            : is_array()  ? "an array"
                            : is_object() ? "an object"
                                          : shortened(json_text(), 40);
  reject(fmt::format("must be {}, not {}", what, found));
}

}  // namespace varve
