#include "server/jinja/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "server/jinja/operators.h"
#include "server/jinja/printing.h"
#include "server/jinja/strings.h"

namespace varve::jinja {
namespace {

constexpr size_t kMaxJsonDepth = 64;

// nlohmann's SAX interface.
class JsonReader {
 public:
  explicit JsonReader(Budget& budget) : budget_(budget) { open_.push_back({List(budget)}); }

  Value result() const { return open_[0].items.items()[0]; }

  bool null() { return add(Value::none()); }
  bool boolean(bool value) { return add(Value::boolean(value)); }
  bool number_integer(int64_t value) { return add(Value::integer(value)); }
  bool number_unsigned(uint64_t value) {
    return value <= INT64_MAX ? number_integer(value) : add_huge(std::to_string(value));
  }
  bool number_float(double value, const std::string& digits) {
    const bool whole = digits.find_first_of(".eE") == std::string::npos;
    return whole ? add_huge(digits) : add(Value::real(value));
  }
  bool string(std::string& value) { return add(Value::string(budget_, value)); }
  bool key(std::string& name) {
    open_.back().key = Value::string(budget_, name);
    return true;
  }
  bool start_object(size_t /*size*/) { return open({List(budget_), Dict(budget_)}); }
  bool start_array(size_t /*size*/) { return open({List(budget_)}); }
  bool end_object() { return close(*std::move(open_.back().members)); }
  bool end_array() { return close(std::move(open_.back().items)); }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  static bool parse_error(size_t, const std::string&, const std::exception&) { return false; }

 private:
  struct Container {
    List items;
    std::optional<Dict> members;  // if it is an object
    Value key;
  };

  bool add(Value value) {
    Container& container = open_.back();
    if (container.members) {
      container.members->set(std::move(container.key), std::move(value));
    } else {
      container.items.add(std::move(value));
    }
    return true;
  }

  bool add_huge(std::string_view digits) {
    return add({std::move(Text(budget_).append(digits)), Kind::huge_integer});
  }

  bool open(Container container) {
    open_.push_back(std::move(container));
    return open_.size() <= kMaxJsonDepth + 1;
  }

  bool close(Value value) {
    open_.pop_back();
    return add(std::move(value));
  }

  Budget& budget_;
  std::vector<Container> open_;
};

class JsonWriter {
 public:
  explicit JsonWriter(const Arguments& arguments) : budget_(arguments.budget), out_(budget_) {
    const auto [ascii, indent, separators, sorted] =
        arguments.bind({"ensure_ascii", "indent", "separators", "sort_keys"});
    only_ascii_ = ascii != nullptr && ascii->is_true();
    sorts_keys_ = sorted != nullptr && sorted->is_true();
    if (indent != nullptr && !indent->is(Kind::none)) {
      indent_ = indent->is(Kind::string)
                    ? *indent
                    : apply(Operator::multiply, Value::string(budget_, " "), *indent, budget_);
      comma_ = ",";
    }
    if (separators != nullptr && !separators->is(Kind::none)) {
      const std::span<const Value> pair = separators->list().items();
      if (pair.size() != 2) fail("there must be two separators");
      comma_ = pair[0].bytes();
      colon_ = pair[1].bytes();
    }
  }

  Text take() { return std::move(out_); }

  void write(const Value& value, int depth) {
    if (value.is(Kind::string)) {
      write_string(value.text());
    } else if (value.is(Kind::dict)) {
      write_object(value.dict(), depth);
    } else if (value.is(Kind::list) || value.is(Kind::tuple)) {
      write_all("[]", value.list().items(), depth,
                [&](const Value& item) { write(item, depth + 1); });
    } else {
      write_scalar(value);
    }
  }

 private:
  void write_scalar(const Value& value) {
    if (value.is(Kind::none) || value.is(Kind::boolean)) {
      out_.append(value.is(Kind::none) ? "null" : value.is_true() ? "true" : "false");
    } else if (value.is(Kind::real) && !std::isfinite(value.as_real())) {
      out_.append(value.as_real() > 0 ? "Infinity" : value.as_real() < 0 ? "-Infinity" : "NaN");
    } else if (value.is_number() || value.is(Kind::huge_integer)) {
      print(value, out_);
    } else {
      fail("{} cannot be written as JSON", value.type_name());
    }
  }

  void write_string(const Text& text) {
    const auto needs_escape = [&](uint8_t byte) {
      return byte < 0x20 || byte == '"' || byte == '\\' || (only_ascii_ && byte >= 0x7F);
    };
    out_.append("\"");
    for (std::string_view rest = text.bytes(); !rest.empty();) {
      const size_t plain = std::ranges::find_if(rest, needs_escape) - rest.begin();
      out_.append(text, rest.substr(0, plain));
      rest.remove_prefix(plain);
      if (!rest.empty()) write_escape(take_character(rest).code);
    }
    out_.append("\"");
  }

  void write_escape(int32_t code) {
    constexpr std::u32string_view kSpecial = U"\"\\\b\f\n\r\t";
    constexpr std::string_view kEscapes = R"(\"\\\b\f\n\r\t)";
    if (const size_t special = kSpecial.find(code); special != std::string_view::npos) {
      out_.append(kEscapes.substr(2 * special, 2));
    } else if (code <= 0xFFFF) {
      out_.append(fmt::format("\\u{:04x}", code));
    } else {
      write_escape(0xD800 + ((code - 0x10000) >> 10));
      write_escape(0xDC00 + (code & 0x3FF));
    }
  }

  void write_object(const Dict& dict, int depth) {
    std::vector<const Dict::Entry*> entries;
    entries.reserve(dict.entries().size());
    for (const Dict::Entry& entry : dict.entries()) entries.push_back(&entry);
    if (sorts_keys_) {
      std::ranges::stable_sort(entries,
                               [&](auto a, auto b) { return less(a->key, b->key, budget_); });
    }
    write_all("{}", entries, depth, [&](const Dict::Entry* entry) {
      if (entry->key.is(Kind::string)) {
        write_string(entry->key.text());
      } else {
        out_.append("\"");
        write_scalar(entry->key);
        out_.append("\"");
      }
      out_.append(colon_);
      write(entry->value, depth + 1);
    });
  }

  template <class Items, class Write>
  void write_all(std::string_view brackets, const Items& items, int depth, const Write& write_one) {
    out_.append(brackets.substr(0, 1));
    for (const auto& item : items) {
      if (&item != &items[0]) out_.append(comma_);
      break_line(depth + 1);
      write_one(item);
    }
    if (!items.empty()) break_line(depth);
    out_.append(brackets.substr(1));
  }

  void break_line(int depth) {
    if (indent_.is(Kind::undefined)) return;
    out_.append("\n");
    while (depth-- > 0) out_.append(indent_.bytes());
  }

  Budget& budget_;
  Text out_;
  bool only_ascii_ = false;
  bool sorts_keys_ = false;
  Value indent_;
  std::string_view comma_ = ", ";
  std::string_view colon_ = ": ";
};

}  // namespace

std::optional<Value> parse_json(std::string_view json, Budget& budget) {
  // The parser would take a NUL for the end, and skip a byte order mark.
  if (json.find('\0') != std::string_view::npos || json.starts_with("\xEF")) return std::nullopt;
  JsonReader reader(budget);
  if (!nlohmann::json::sax_parse(json, &reader)) return std::nullopt;
  return reader.result();
}

Value to_json(const Value& value, const Arguments& arguments) {
  JsonWriter writer(arguments);
  writer.write(value, 0);
  return writer.take();
}

}  // namespace varve::jinja
