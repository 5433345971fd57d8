#include "server/schema/value.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

namespace varve::schema {
namespace {

// nlohmann's SAX interface.
class ValueReader {
 public:
  Value take() { return std::move(open_.front().items.front()); }

  bool null() { return add({kNull}); }
  bool boolean(bool value) { return add({value ? kTrue : kFalse}); }
  bool number_integer(int64_t value) { return number_float(value, std::to_string(value)); }
  bool number_unsigned(uint64_t value) { return number_float(value, std::to_string(value)); }
  bool number_float(double value, const std::string& text) {
    return add(
        {.kind = value == std::floor(value) ? kInteger : kFraction, .number = value, .text = text});
  }
  bool string(std::string& text) { return add({.kind = kString, .text = text}); }
  bool key(std::string& name) {
    key_ = name;
    return true;
  }
  bool start_object(size_t /*size*/) { return open(kObject); }
  bool start_array(size_t /*size*/) { return open(kArray); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  static bool parse_error(size_t, const std::string&, const std::exception&) { return false; }

 private:
  bool add(Value value) {
    value.key = std::exchange(key_, "");
    open_.back().items.push_back(std::move(value));
    return true;
  }
  bool open(Kinds kind) {
    open_.push_back({.kind = kind, .key = std::exchange(key_, "")});
    return open_.size() <= kMaxValueDepth + 1;
  }
  bool close() {
    Value closed = std::move(open_.back());
    open_.pop_back();
    open_.back().items.push_back(std::move(closed));
    return true;
  }

  std::vector<Value> open_{1};  // the first holds the result
  std::string key_;
};

void write_value(const Value& value, bool canonical, std::string& out) {
  if (value.is(kString)) {
    out += quote(value.text);
  } else if (value.is(kNumber)) {
    out += canonical ? fmt::format("{}", value.number + 0.0) : value.text;
  } else if (!value.is(kArray | kObject)) {
    out += value.is(kNull) ? "null" : value.is(kTrue) ? "true" : "false";
  } else {
    std::vector<const Value*> items;
    items.reserve(value.items.size());
    for (const Value& item : value.items) items.push_back(&item);
    if (canonical && value.is(kObject)) std::ranges::stable_sort(items, {}, &Value::key);
    out += value.is(kArray) ? '[' : '{';
    for (const Value* item : items) {
      if (item != items.front()) out += ", ";
      if (value.is(kObject)) out += quote(item->key) + ": ";
      write_value(*item, canonical, out);
    }
    out += value.is(kArray) ? ']' : '}';
  }
}

bool find_path(const Value& part, const Value& at, std::string& path) {
  if (&part == &at) return true;
  for (size_t index = 0; index < at.items.size(); ++index) {
    const Value& item = at.items[index];
    if (!find_path(part, item, path)) continue;
    path.insert(0, at.is(kArray) ? fmt::format("[{}]", index) : "." + item.key.substr(0, 64));
    return true;
  }
  return false;
}

}  // namespace

const Value* Value::find(std::string_view name) const {
  const auto found = std::ranges::find(items, name, &Value::key);
  return kind != kObject || found == items.end() ? nullptr : &*found;
}

std::optional<Value> parse_value(std::string_view json) {
  ValueReader reader;
  if (!nlohmann::json::sax_parse(json, &reader)) return std::nullopt;
  return reader.take();
}

std::string quote(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string spelling(const Value& value) {
  std::string out;
  write_value(value, false, out);
  return out;
}

std::string identity(const Value& value) {
  std::string out;
  write_value(value, true, out);
  return out;
}

std::string path_to(const Value& part, const Value& whole) {
  std::string path;
  find_path(part, whole, path);
  return path.starts_with('.') ? path.substr(1) : path;
}

}  // namespace varve::schema
