#include "server/chat/json_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "server/chat/utf8.h"

namespace varve::chat {
namespace {

constexpr size_t kMaxIndentedDepth = 64;  // or the output would be quadratic

// nlohmann's SAX interface.
class SpacedWriter {
 public:
  explicit SpacedWriter(int indent, std::vector<JsonMember>* members = nullptr)
      : indent_(indent), members_(members) {}

  std::string take() { return std::move(out_); }

  bool null() { return scalar("null"); }
  bool boolean(bool value) { return scalar(value ? "true" : "false"); }
  bool number_integer(int64_t value) { return scalar(std::to_string(value)); }
  bool number_unsigned(uint64_t value) { return scalar(std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) { return scalar(text); }
  bool string(std::string& value) {
    scalar(quote_json(value));
    if (is_member()) members_->back().text = std::move(value);
    return true;
  }
  bool key(std::string& name) {
    separate();
    out_ += quote_json(name) + ": ";
    if (is_member()) key_ = std::move(name);
    after_key_ = true;
    return true;
  }
  bool start_object(size_t /*size*/) { return open('{'); }
  bool end_object() { return close('}'); }
  bool start_array(size_t /*size*/) { return open('['); }
  bool end_array() { return close(']'); }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  static bool parse_error(size_t, const std::string&, const std::exception&) { return false; }

 private:
  bool is_member() const { return members_ != nullptr && depth_ == 1; }

  void break_line() {
    out_ += '\n';
    out_.append(std::min(depth_, kMaxIndentedDepth) * indent_, ' ');
  }

  void separate() {
    if (!first_) out_ += indent_ > 0 ? "," : ", ";
    if (indent_ > 0 && depth_ > 0) break_line();
    first_ = false;
  }

  void begin_value() {
    if (!std::exchange(after_key_, false)) separate();
    if (is_member()) member_start_ = out_.size();
  }

  bool end_value() {
    if (is_member()) {
      const std::string json = out_.substr(member_start_);
      members_->push_back({std::exchange(key_, ""), json, json});
    }
    return true;
  }

  bool scalar(std::string_view json) {
    begin_value();
    out_ += json;
    return end_value();
  }

  bool open(char bracket) {
    begin_value();
    out_ += bracket;
    ++depth_;
    first_ = true;
    return true;
  }

  bool close(char bracket) {
    --depth_;
    if (indent_ > 0 && !first_) break_line();
    out_ += bracket;
    first_ = false;
    return end_value();
  }

  int indent_;
  std::vector<JsonMember>* members_;
  std::string out_;
  std::string key_;
  size_t member_start_ = 0;
  size_t depth_ = 0;
  bool first_ = true;
  bool after_key_ = false;
};

bool write(std::string_view json, SpacedWriter& writer) {
  // The parser would take a NUL for the end, and skip a byte order mark.
  return json.find('\0') == std::string_view::npos && !json.starts_with("\xEF") &&
         nlohmann::json::sax_parse(json, &writer);
}

// Whether the backslash that `text` starts with begins one of JSON's escapes. As in C:\users, a \u
// without its digits does not.
bool is_escape(std::string_view text) {
  if (text.size() < 2) return false;
  if (text[1] != 'u') return std::string_view("\"\\/bfnrt").find(text[1]) != std::string_view::npos;
  return text.substr(2, 4).find_first_not_of("0123456789abcdefABCDEF") == std::string_view::npos;
}

bool has_stray_backslash(std::string_view text) {
  for (size_t at = 0; (at = text.find('\\', at)) != std::string_view::npos; at += 2) {
    if (!is_escape(text.substr(at)) && !text.substr(at).starts_with("\\'")) return true;
  }
  return false;
}

// A stray backslash shows that the model has not escaped the others near it either: \n is then no
// line break in a Windows path, and \b is a word boundary.
void repair_word(std::string_view word, bool string_has_stray, std::string& out) {
  const bool is_path = string_has_stray &&
                       word.substr(std::min<size_t>(1, word.size())).starts_with(":\\") &&
                       has_stray_backslash(word);
  const std::string_view kept_letters = is_path ? "bfnrt" : string_has_stray ? "b" : "";
  for (size_t at = 0; at < word.size(); ++at) {
    const std::string_view rest = word.substr(at);
    if (rest[0] == '\\' && is_escape(rest) &&
        kept_letters.find(rest[1]) == std::string_view::npos) {
      out += word.substr(at++, 2);
    } else {
      append_json_escaped(rest.starts_with("\\'") ? word[++at] : word[at], out);
    }
  }
}

// Moves the string literal at the front of `text` to `out`. False if it has no end.
bool repair_string(std::string_view& text, std::string& out) {
  size_t end = 1;
  for (; end < text.size() && text[end] != text[0]; ++end) end += text[end] == '\\' ? 1 : 0;
  if (end >= text.size()) return false;
  std::string_view content = text.substr(1, end - 1);
  text.remove_prefix(end + 1);
  const bool has_stray = has_stray_backslash(content);
  out += '"';
  while (!content.empty()) {
    const std::string_view word =
        content.substr(0, std::min(content.find(' '), content.size() - 1) + 1);
    repair_word(word, has_stray, out);
    content.remove_prefix(word.size());
  }
  out += '"';
  return true;
}

bool repair_constant(std::string_view& text, std::string& out) {
  using Spellings = std::pair<std::string_view, std::string_view>;
  for (const auto& [python, json] :
       {Spellings{"True", "true"}, {"False", "false"}, {"None", "null"}}) {
    if (!text.starts_with(python)) continue;
    out += json;
    text.remove_prefix(python.size());
    return true;
  }
  return false;
}

}  // namespace

std::string_view json_type(std::string_view json) {
  switch (json[0]) {
    case '"':
      return "string";
    case '{':
      return "object";
    case '[':
      return "array";
    case 't':
    case 'f':
      return "boolean";
    case 'n':
      return "null";
    default:
      return "number";
  }
}

std::optional<std::string> spaced_json(std::string_view json, int indent) {
  SpacedWriter writer(indent);
  if (!write(json, writer)) return std::nullopt;
  return writer.take();
}

std::optional<std::vector<JsonMember>> json_members(std::string_view json) {
  json = trim(json);
  if (!json.starts_with('{') && !json.starts_with('[')) return std::nullopt;
  std::vector<JsonMember> members;
  SpacedWriter writer(0, &members);
  if (!write(json, writer)) return std::nullopt;
  return members;
}

std::optional<std::vector<JsonMember>> json_object(std::string_view json) {
  return trim(json).starts_with('{') ? json_members(json) : std::nullopt;
}

const JsonMember* find_member(const std::vector<JsonMember>& members, std::string_view key) {
  const auto found = std::ranges::find(members, key, &JsonMember::key);
  return found == members.end() ? nullptr : &*found;
}

std::optional<std::string> repair_json(std::string_view text) {
  std::string out;
  std::string closers;
  const auto close = [&] {
    out.resize(out.find_last_not_of(" \t\r\n") + 1);
    if (out.ends_with(',')) out.pop_back();
    out += closers.back();
    closers.pop_back();
  };
  while (!text.empty()) {
    const char byte = text[0];
    if (byte == '"' || byte == '\'') {
      if (!repair_string(text, out)) return std::nullopt;
      continue;
    }
    if (repair_constant(text, out)) continue;
    text.remove_prefix(1);
    if (byte != '}' && byte != ']') {
      if (byte == '{' || byte == '[') closers += byte == '{' ? '}' : ']';
      out += byte;
    } else if (!closers.empty()) {
      close();
    }
  }
  while (!closers.empty()) close();
  return spaced_json(out);
}

int json_depth(std::string_view json) {
  int depth = 0;
  int deepest = 0;
  bool in_string = false;
  for (size_t at = 0; at < json.size(); ++at) {
    const char byte = json[at];
    if (byte == '"') in_string = !in_string;
    if (in_string) {
      at += byte == '\\' ? 1 : 0;
    } else if (byte == '{' || byte == '[') {
      deepest = std::max(deepest, ++depth);
    } else if (byte == '}' || byte == ']') {
      --depth;
    }
  }
  return deepest;
}

}  // namespace varve::chat
