#include "server/api/json.h"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "server/chat/utf8.h"

namespace varve::api {
namespace {

constexpr size_t kEscapeBytes = 6;  // \uXXXX
constexpr unsigned kHighSurrogate = 0xD800;
constexpr unsigned kLowSurrogate = 0xDC00;

std::string shortened(std::string text, size_t limit) {
  if (text.size() > limit) text.replace(limit, std::string::npos, "...");
  return text;
}

bool escapes_surrogate(std::string_view text, size_t at, unsigned half) {
  if (at + kEscapeBytes > text.size() || text.substr(at, 2) != "\\u") return false;
  unsigned unit = 0;
  std::from_chars(text.data() + at + 2, text.data() + at + kEscapeBytes, unit, 16);
  return (unit & 0xFC00) == half;
}

// From after an opening quote to the closing one.
size_t repair_string(std::string& text, size_t at) {
  for (; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] != '\\') continue;
    const bool high = escapes_surrogate(text, at, kHighSurrogate);
    if (high && escapes_surrogate(text, at + kEscapeBytes, kLowSurrogate)) {
      at += kEscapeBytes;
    } else if (high || escapes_surrogate(text, at, kLowSurrogate)) {
      text.replace(at, kEscapeBytes, "\\ufffd");
    }
    ++at;
  }
  return at;
}

// Runs before the parser, so that input past a limit takes no memory.
Status repair_and_measure(std::string& text, size_t most_values) {
  const auto beyond = [](std::string_view verb, size_t limit, std::string_view what) {
    return make_error(ErrorCode::invalid_input, "the JSON {} more than {} {}", verb, limit, what);
  };
  std::vector<size_t> members;  // of each open object or array
  size_t values = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') at = repair_string(text, at + 1);
    if (letter == '{' || letter == '[') members.push_back(0);
    if (members.empty()) continue;
    if (members.size() > kMaxJsonDepth) return beyond("is nested", kMaxJsonDepth, "deep");
    if (letter == ':' && ++members.back() > kMaxJsonMembers) {
      return beyond("has an object of", kMaxJsonMembers, "keys");
    }
    if ((letter == ',' || letter == '{' || letter == '[') && ++values > most_values) {
      return beyond("has", most_values, "values");
    }
    if (letter == '}' || letter == ']') members.pop_back();
  }
  return {};
}

Result<Json> parse_json(std::string_view text, size_t most_values) {
  std::string repaired = chat::repair_utf8(text);
  VARVE_TRY(repair_and_measure(repaired, most_values));
  try {
    return Json::parse(repaired);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    return make_error(ErrorCode::invalid_input, "malformed JSON: {}",
                      shortened(std::string(what.substr(what.find("] ") + 2)), 200));
  }
}

}  // namespace

Status read_json(std::string_view text, const std::function<void(const Field&)>& read,
                 size_t most_values) {
  VARVE_ASSIGN(const Json json, parse_json(text, most_values));
  Status problem;
  const Field root(json, problem);
  if (!root.is_object()) root.expected("an object");
  read(root);
  return problem;
}

std::string to_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Field::Field(const Json* value, std::string path, Status& problem)
    : value_(value != nullptr && !value->is_null() ? value : nullptr),
      path_(std::move(path)),
      problem_(&problem) {}

Field Field::operator[](std::string_view key) const {
  const Json* member = nullptr;
  if (is_object()) {
    if (const auto found = value_->find(key); found != value_->end()) member = &*found;
  } else if (present()) {
    expected("an object");
  }
  return {member, path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key), *problem_};
}

Field Field::required() const {
  if (!present()) reject("is required");
  return *this;
}

bool Field::is_text() const { return present() && value_->is_string(); }
bool Field::is_array() const { return present() && value_->is_array(); }
bool Field::is_object() const { return present() && value_->is_object(); }

std::string Field::text() const {
  if (is_text()) return value_->get_ref<const std::string&>();
  if (present()) expected("a string");
  return "";
}

std::optional<bool> Field::boolean() const {
  if (present() && value_->is_boolean()) return value_->get<bool>();
  if (present()) expected("true or false");
  return std::nullopt;
}

std::optional<double> Field::number(double low, double high) const {
  if (!present()) return std::nullopt;
  if (value_->is_number()) {
    const auto number = value_->get<double>();
    if (number >= low && number <= high) return number;
  }
  expected(fmt::format("a number from {} to {}", low, high));
  return std::nullopt;
}

std::optional<int64_t> Field::integer(int64_t low, int64_t high) const {
  if (!present()) return std::nullopt;
  if (value_->is_number()) {
    const auto real = value_->get<double>();
    const bool whole =
        value_->is_number_integer() || (real == std::floor(real) && std::abs(real) < 0x1p53);
    // An unsigned seed past INT64_MAX wraps, and keeps its bits.
    const int64_t number = whole ? value_->get<int64_t>() : 0;
    if (whole && number >= low && number <= high) return number;
  }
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
  numbers.reserve(value_->size());
  for (const Json& value : *value_) {
    // Only an odd item is given a path, which takes far longer than reading it.
    const bool is_plain =
        value.is_number_integer() && value.get<int64_t>() >= low && value.get<int64_t>() <= high;
    const std::optional<int64_t> number =
        is_plain ? value.get<int64_t>() : item(numbers.size()).required().integer(low, high);
    if (!number) return {};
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
  for (const Json& item : *value_) {
    items.push_back(Field(&item, fmt::format("{}[{}]", path_, items.size()), *problem_));
  }
  return items;
}

Field Field::item(size_t index) const {
  const bool there = is_array() && index < value_->size();
  return {there ? &(*value_)[index] : nullptr, fmt::format("{}[{}]", path_, index), *problem_};
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  std::vector<std::pair<std::string, Field>> members;
  if (!is_object()) {
    if (present()) expected("an object");
    return members;
  }
  for (auto member = value_->begin(); member != value_->end(); ++member) {
    const std::string key = shortened(member.key(), 64);
    members.emplace_back(member.key(),
                         Field(&*member, path_.empty() ? key : path_ + "." + key, *problem_));
  }
  return members;
}

std::string Field::json_text() const { return present() ? to_text(*value_) : ""; }

void Field::reject(std::string_view why) const {
  if (!problem_->ok()) return;
  *problem_ = path_.empty() ? make_error(ErrorCode::invalid_input, "the JSON {}", why)
                            : make_error(ErrorCode::invalid_input, "'{}' {}", path_, why);
}

void Field::expected(std::string_view what) const {
  if (!problem_->ok()) return;
  const std::string found = !present()                ? "null"
                            : value_->is_structured() ? fmt::format("an {}", value_->type_name())
                                                      : shortened(json_text(), 40);
  reject(fmt::format("must be {}, not {}", what, found));
}

}  // namespace varve::api
