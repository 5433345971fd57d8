#include "engine/protocol/parsed_json.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>

#include "engine/protocol/text.h"

namespace varve {
namespace {

constexpr size_t kEscapeBytes = 6;  // \uXXXX
constexpr unsigned kHighSurrogate = 0xD800;
constexpr unsigned kLowSurrogate = 0xDC00;
// A stray byte becomes three.
constexpr size_t kMostGrowthInRepair = 16 << 20;

bool escapes_surrogate(std::string_view text, size_t at, unsigned half) {
  if (at + kEscapeBytes > text.size() || text.substr(at, 2) != "\\u") return false;
  unsigned unit = 0;
  std::from_chars(text.data() + at + 2, text.data() + at + kEscapeBytes, unit, 16);
  return (unit & 0xFC00) == half;
}

// From after an opening quote to the closing one.
size_t pass_string(std::string& text, size_t at, bool repairs) {
  for (; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] != '\\') continue;
    const bool high = escapes_surrogate(text, at, kHighSurrogate);
    if (high && escapes_surrogate(text, at + kEscapeBytes, kLowSurrogate)) {
      at += kEscapeBytes;
    } else if (repairs && (high || escapes_surrogate(text, at, kLowSurrogate))) {
      text.replace(at, kEscapeBytes, "\\ufffd");
    }
    ++at;
  }
  return at;
}

// Runs before the parser, so that input past a limit takes no memory. Returns how many values and
// keys there are at most.
Result<size_t> repair_and_measure(std::string& text, const JsonRules& rules) {
  const auto beyond = [](std::string_view verb, size_t limit, std::string_view what) {
    return make_error(ErrorCode::invalid_input, "the JSON {} more than {} {}", verb, limit, what);
  };
  std::vector<size_t> members;  // of each open object or array
  size_t values = 0;
  size_t keys = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') at = pass_string(text, at + 1, rules.repairs_text);
    // In an error the parser would quote them all, with eight bytes for each.
    if (letter == '\n' || letter == '\r' || letter == '\t') text[at] = ' ';
    if (letter == '{' || letter == '[') members.push_back(0);
    if (members.empty()) continue;
    if (members.size() > kMaxJsonDepth) return beyond("is nested", kMaxJsonDepth, "deep");
    keys += letter == ':' ? 1 : 0;
    if (letter == ':' && ++members.back() > rules.most_members) {
      return beyond("has an object of", rules.most_members, "keys");
    }
    if ((letter == ',' || letter == '{' || letter == '[') && ++values > rules.most_values) {
      return beyond("has", rules.most_values, "values");
    }
    if (letter == '}' || letter == ']') members.pop_back();
  }
  return 1 + values + std::min(keys, values);
}

// `read` is the text up to the error, with its line breaks. `what` is the parser's message.
Error malformed(std::string_view read, std::string_view what) {
  constexpr size_t kMessageBytes = 160;
  what.remove_prefix(what.find("] ") + 2);
  if (what.starts_with("parse error")) what.remove_prefix(what.find(": ") + 2);
  return make_error(ErrorCode::invalid_input,
                    "malformed JSON: parse error at line {}, column {}: {}{}",
                    std::ranges::count(read, '\n') + 1, read.size() - (read.rfind('\n') + 1),
                    what.substr(0, kMessageBytes), what.size() > kMessageBytes ? "..." : "");
}

// Lets the parser be stopped in the middle of a long string.
// NOLINTBEGIN(readability-identifier-naming): an iterator's names
struct StoppableInput {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  reference operator*() const { return *at; }
  StoppableInput& operator++() {
    if (reinterpret_cast<uintptr_t>(++at) % 4096 == 0) budget->spend(0);
    return *this;
  }
  bool operator==(const StoppableInput& other) const { return at == other.at; }

  pointer at;
  Budget* budget;
};
// NOLINTEND(readability-identifier-naming)

}  // namespace

// nlohmann's SAX interface.
class ParsedJson::Reader {
 public:
  using Kind = JsonValue::Kind;

  Reader(ParsedJson& parsed, std::string_view original, Budget& budget)
      : parsed_(parsed), original_(original), budget_(budget) {}

  const Error& error() const { return error_; }

  bool null() { return add({}); }
  bool boolean(bool value) { return add({.kind = Kind::boolean, .integer = value ? 1 : 0}); }
  bool number_integer(int64_t value) { return add({.kind = Kind::integer, .integer = value}); }
  bool number_unsigned(uint64_t value) {
    return add({.kind = value > INT64_MAX ? Kind::large_integer : Kind::integer,
                .integer = static_cast<int64_t>(value)});
  }
  bool number_float(double value, const std::string& /*spelling*/) {
    return add({.kind = Kind::real, .real = value});
  }
  bool string(const std::string& text) {
    std::vector<char>& texts = parsed_.texts_;
    VARVE_CHECK(texts.size() + text.size() <= texts.capacity());
    const char* bytes = texts.data() + texts.size();
    texts.insert(texts.end(), text.begin(), text.end());
    return add({.kind = Kind::text, .size = text.size(), .bytes = bytes});
  }
  bool key(const std::string& name) { return string(name); }
  bool start_object(size_t /*size*/) { return open(Kind::object); }
  bool start_array(size_t /*size*/) { return open(Kind::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  bool parse_error(size_t bytes_read, const std::string& /*token*/, const std::exception& error) {
    std::string read = repair_utf8(original_.substr(0, bytes_read));
    read.resize(bytes_read);  // the end of the text counts as one
    error_ = malformed(read, error.what());
    return false;
  }

 private:
  bool add(JsonValue value) {
    budget_.spend();
    parsed_.values_.push_back(value);
    return true;
  }
  bool open(Kind kind) {
    open_.push_back(parsed_.values_.size());
    return add({.kind = kind});
  }
  bool close() {
    parsed_.values_[open_.back()].size = parsed_.values_.size() - open_.back() - 1;
    open_.pop_back();
    return true;
  }

  ParsedJson& parsed_;
  std::string_view original_;
  Budget& budget_;
  std::vector<size_t> open_;
  Error error_;
};

Result<ParsedJson> ParsedJson::parse(std::string_view text, const JsonRules& rules,
                                     Budget& budget) {
  constexpr size_t kSliceBytes = 64 << 10;
  std::string repaired;
  repaired.reserve(text.size());
  Utf8Repair repair;
  for (size_t done = 0; done < text.size(); done += kSliceBytes) {
    budget.spend(0);
    const std::string_view slice = text.substr(done, kSliceBytes);
    repaired += rules.repairs_text ? repair.feed(slice) : slice;
    if (repaired.size() > done + kSliceBytes + kMostGrowthInRepair) {
      return Error{ErrorCode::invalid_input, "the JSON has millions of bytes that are not UTF-8"};
    }
  }
  repaired += repair.flush();
  VARVE_ASSIGN(const size_t count, repair_and_measure(repaired, rules));
  ParsedJson parsed;
  parsed.values_.reserve(count);
  parsed.texts_.reserve(repaired.size());
  Reader reader(parsed, text, budget);
  const StoppableInput begin{repaired.data(), &budget};
  const StoppableInput end{repaired.data() + repaired.size(), &budget};
  if (!nlohmann::json::sax_parse(begin, end, &reader)) return reader.error();
  return parsed;
}

std::vector<std::pair<std::string_view, const JsonValue*>> JsonValue::members() const {
  std::vector<std::pair<std::string_view, const JsonValue*>> members;
  std::map<std::string_view, size_t> places;
  for (const JsonValue* key = this + 1; key != end(); key = key[1].end()) {
    const size_t place = places.emplace(key->text(), members.size()).first->second;
    members.resize(places.size());
    members[place] = {key->text(), key + 1};
  }
  return members;
}

void JsonValue::write(std::string& out) const {
  switch (kind) {
    case Kind::null:
      out += "null";
      break;
    case Kind::boolean:
      out += integer != 0 ? "true" : "false";
      break;
    case Kind::integer:
      out += std::to_string(integer);
      break;
    case Kind::large_integer:
      out += std::to_string(static_cast<uint64_t>(integer));
      break;
    case Kind::real:
      out += nlohmann::json(real).dump();
      break;
    case Kind::text:
      out += quote_json(text());
      break;
    case Kind::array:
      out += '[';
      for (const JsonValue* item = this + 1; item != end(); item = item->end()) {
        if (item != this + 1) out += ',';
        item->write(out);
      }
      out += ']';
      break;
    case Kind::object:
      out += '{';
      for (const auto& [key, value] : members()) {
        out.append(out.back() == '{' ? "" : ",").append(quote_json(key)).append(":");
        value->write(out);
      }
      out += '}';
      break;
  }
}

}  // namespace varve
