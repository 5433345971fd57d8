// Values have no escapes, so they may hold tags too. The format puts each tag on a line of its own,
// and that is what ends a value. Where a model has slipped, weaker signs count, but only if the
// proper reading fails.
#include "server/chat/xml_calls.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include "server/chat/tool_schemas.h"
#include "server/chat/utf8.h"

namespace varve::chat {
namespace {

constexpr std::string_view kParameterClose = "</parameter>";
constexpr std::string_view kBlanks = " \t\r";
constexpr size_t kLongestName = 256;

enum class TagKind { none, call, function, parameter, end_parameter, end_function, end_call };

struct Tag {
  TagKind kind = TagKind::none;
  size_t begin = 0;
  size_t end = 0;
  std::string_view name;

  bool closes() const { return kind >= TagKind::end_parameter; }
};

Tag tag_at(CallText& text, size_t at) {
  constexpr auto kTags = std::to_array<std::pair<std::string_view, TagKind>>(
      {{kParameterClose, TagKind::end_parameter},
       {wire::kFunctionClose, TagKind::end_function},
       {kCallClose, TagKind::end_call},
       {kCallOpen, TagKind::call},
       {"<parameter=", TagKind::parameter},
       {"<parameter name=", TagKind::parameter},
       {wire::kFunctionOpen, TagKind::function},
       {"<function name=", TagKind::function}});
  const auto* row =
      std::ranges::find_if(kTags, [&](const auto& one) { return text.has(at, one.first); });
  if (row == kTags.end()) return {.begin = at};
  const size_t start = at + row->first.size();
  if (row->first.ends_with('>')) return {row->second, at, start};
  size_t end = start;
  for (; text.at(end) != '>' && text.at(end) != '\n'; ++end) {
    if (text.is_end(end) || end - start > kLongestName) return {.begin = at};
  }
  std::string_view name = trim(text.between(start, end));
  if (name.size() > 2 && name.front() == name.back() && (name[0] == '"' || name[0] == '\'')) {
    name = name.substr(1, name.size() - 2);
  }
  return {row->second, at, end + (text.at(end) == '>' ? 1 : 0), name};
}

std::string_view without_trailing(std::string_view text, std::string_view bytes) {
  return text.substr(0, text.find_last_not_of(bytes) + 1);
}

// Without the line breaks that belong to its tags.
std::string_view bare_value(std::string_view raw) {
  const std::string_view line_break = raw.starts_with("\r\n") ? "\r\n" : "\n";
  if (const std::string_view lines = without_trailing(raw, " \t"); lines.ends_with('\n')) {
    raw = lines.substr(0, lines.size() - (lines.ends_with(line_break) ? line_break.size() : 1));
  }
  return raw.substr(raw.starts_with(line_break) ? line_break.size() : 0);
}

struct Function {
  std::string_view name;
  std::vector<ToolSchemas::Argument> arguments;  // with their line breaks
};

class XmlReader {
 public:
  // `nests`: a whole example of a call in a value is taken as part of it.
  XmlReader(CallText& text, XmlPatience patience, bool may_end, bool nests)
      : text_(text), patience_(patience), may_end_(may_end), nests_(nests) {}

  // Where the block ends, or stops making sense.
  size_t read(size_t from) {
    TagKind last = TagKind::none;
    for (size_t end = from;;) {
      const Tag tag = tag_at(text_, text_.skip(end));
      if (!tag.closes() && (last == TagKind::end_call || tag.kind <= TagKind::call)) {
        const bool has_ended = tag.kind == TagKind::call || (may_end_ && text_.is_end(tag.begin));
        is_whole_ = last == TagKind::end_call ||
                    (last >= TagKind::end_parameter && has_ended &&
                     (last == TagKind::end_function || tag.kind == TagKind::call));
        return is_whole_ ? end : tag.begin;
      }
      if (tag.kind == TagKind::function) functions_.push_back({tag.name});
      if (functions_.empty() || functions_.back().name.empty()) return tag.begin;
      last = tag.closes() ? std::max(last, tag.kind) : tag.kind;
      end = tag.end;
      if (tag.kind != TagKind::parameter) continue;
      const std::optional<size_t> value_end = find_value_end(tag.end);
      if (!value_end) return text_.furthest();
      functions_.back().arguments.push_back({tag.name, text_.between(tag.end, *value_end)});
      end = *value_end;
    }
  }

  bool is_whole() const { return is_whole_; }
  bool met_example() const { return met_example_; }
  const std::vector<Function>& functions() const { return functions_; }

 private:
  // Closing tags with only white space between them.
  struct Closers {
    Tag first;  // where the value would end
    bool is_sure =
        false;      // one of them stands alone on its line, or the value is on its tag's line
    int count = 0;  // from the first on, like the next two
    bool ends_function = false;
    bool ends_call = false;
    Tag next;
  };

  bool starts_line(const Tag& tag) const {
    return without_trailing(text_.between(0, tag.begin), kBlanks).ends_with('\n');
  }
  bool is_alone(const Tag& tag) {
    if (!starts_line(tag)) return false;
    const size_t after = text_.skip(tag.end, kBlanks);
    return text_.is_end(after) || text_.at(after) == '\n';
  }

  Closers read_closers(Tag tag, bool is_inline) {
    Closers closers;
    int best = -1;
    for (; tag.closes(); tag = tag_at(text_, text_.skip(tag.end))) {
      // Those before the likeliest are the value's own last words.
      const bool alone = is_alone(tag);
      const int rank = tag.kind == TagKind::end_call       ? 0
                       : tag.kind == TagKind::end_function ? 1
                       : alone                             ? 3
                                                           : 2;
      if (rank > best || (rank == 3 && closers.ends_call)) {
        closers = {tag, is_inline || patience_ == XmlPatience::none};
        best = rank;
      }
      closers.is_sure = closers.is_sure || alone;
      closers.ends_function = closers.ends_function || tag.kind == TagKind::end_function;
      closers.ends_call = closers.ends_call || tag.kind == TagKind::end_call;
      ++closers.count;
    }
    closers.next = tag;
    return closers;
  }

  // Whether what follows them can be the rest of the call, or of the answer.
  bool fit_in(const Closers& closers, bool is_inline) {
    const TagKind next = closers.next.kind;
    if (closers.first.kind != TagKind::end_call && next != TagKind::none) {
      return next != TagKind::parameter || !closers.ends_call;
    }
    // Where a limit has cut the text, the last line may have been meant to go on.
    if (!may_end_ && !is_inline && text_.is_end(closers.next.begin) &&
        (closers.first.kind != TagKind::end_parameter || !is_alone(closers.first))) {
      return false;
    }
    // A single tag in the middle of a line is more likely to be the last of a value that was cut.
    return (next == TagKind::call || text_.is_end(closers.next.begin)) &&
           (closers.ends_function || closers.ends_call) &&
           (closers.count > 1 || starts_line(closers.first) ||
            (is_inline && closers.first.kind == TagKind::end_function));
  }

  bool opens_example(const Tag& tag, bool is_inline) {
    if (tag.kind != TagKind::function || !nests_ || !(is_inline || is_alone(tag))) return false;
    const TagKind next = tag_at(text_, text_.skip(tag.end)).kind;
    return next == TagKind::parameter || next == TagKind::end_function;
  }

  std::optional<size_t> find_value_end(size_t from) {
    const bool is_inline = text_.at(from) != '\n';
    std::optional<size_t> before_text;  // proper tags, but more text follows
    std::optional<size_t> weak;         // tags out of their place, and the call is over
    int64_t examples = 0;
    for (size_t at = from; !text_.is_end(at = text_.find('<', at));) {
      const Tag tag = tag_at(text_, at);
      at = std::max(at + 1, tag.end);
      if (before_text && (tag.kind == TagKind::call || tag.kind == TagKind::function)) break;
      if (opens_example(tag, is_inline)) {
        ++examples;
        met_example_ = true;
      } else if (examples > 0) {
        if (tag.kind != TagKind::end_function || !(is_inline || is_alone(tag))) continue;
        --examples;
        if (const Tag next = tag_at(text_, text_.skip(at)); next.kind == TagKind::end_call)
          at = next.end;
      } else if (tag.closes()) {
        const Closers closers = read_closers(tag, is_inline);
        at = closers.next.begin;
        if (fit_in(closers, is_inline)) {
          if (closers.is_sure) return closers.first.begin;
          const bool is_last =
              closers.next.kind == TagKind::call || closers.next.kind == TagKind::none;
          if (!weak && is_last && (closers.ends_function || closers.ends_call))
            weak = closers.first.begin;
        } else if (closers.is_sure && closers.ends_call && closers.count > 1 && !before_text &&
                   !text_.is_end(at) && closers.first.kind != TagKind::end_call &&
                   (nests_ || patience_ == XmlPatience::none)) {
          // Unless closing tags turn up that nothing has opened, the call is over.
          before_text = closers.first.begin;
          if (patience_ != XmlPatience::full) break;
        }
      }
    }
    return before_text ? before_text : may_end_ && !met_example_ ? weak : std::nullopt;
  }

  CallText& text_;
  XmlPatience patience_;
  bool may_end_;
  bool nests_;
  bool is_whole_ = false;
  bool met_example_ = false;
  std::vector<Function> functions_;
};

// Where a model has left out a closing tag, or the line break before it, one value has swallowed
// the next. That shows in the tag of a parameter which the tool has, and the call otherwise lacks.
std::vector<ToolSchemas::Argument> separate_arguments(const Function& function,
                                                      ToolSchemas& tools) {
  std::set<std::string_view> given;
  for (const ToolSchemas::Argument& argument : function.arguments) given.insert(argument.key);
  std::vector<ToolSchemas::Argument> arguments;
  std::set<std::string_view> added;
  const auto add = [&](std::string_view key, std::string_view raw) {
    if (added.insert(key).second) arguments.push_back({key, bare_value(raw)});
  };
  for (auto [key, raw] : function.arguments) {
    CallText text(raw);
    size_t start = 0;
    for (size_t at = 0; !text.is_end(at = text.find('<', at)); ++at) {
      const Tag tag = tag_at(text, at);
      if (tag.kind == TagKind::function) break;  // an example's parameters are its own
      if (tag.kind != TagKind::parameter || at < start) continue;
      std::string_view value = text.between(start, at);
      const std::string_view closed = without_trailing(value, wire::kSpace);
      const bool is_closed = closed.ends_with(kParameterClose);
      const bool is_missed = (is_closed || value.ends_with('\n')) && !given.contains(tag.name) &&
                             tools.declares(function.name, tag.name);
      if (!is_missed && !(is_closed && !value.starts_with('\n'))) continue;
      if (is_closed) value = closed.substr(0, closed.size() - kParameterClose.size());
      add(key, value);
      given.insert(key = tag.name);
      start = tag.end;
    }
    add(key, raw.substr(start));
  }
  return arguments;
}

}  // namespace

CallBlock read_xml_calls(CallText& text, size_t from, XmlPatience patience, bool may_end,
                         bool will_grow, ToolSchemas& tools) {
  XmlReader nesting(text, patience, may_end, patience != XmlPatience::none);
  XmlReader flat(text, patience, may_end, false);
  CallBlock block{.end = nesting.read(from)};
  // What looked like the start of an example had no end of its own.
  const bool tries_again =
      !nesting.is_whole() && nesting.met_example() && may_end && patience == XmlPatience::full;
  if (tries_again) block.end = flat.read(from);
  const XmlReader& reader = tries_again ? flat : nesting;
  if (!reader.is_whole()) return block;
  for (const Function& function : reader.functions()) {
    ToolCall& call = block.calls.emplace_back(ToolCall{.name = std::string(function.name)});
    if (will_grow && text.touched_end()) continue;
    call.arguments = tools.typed(function.name, separate_arguments(function, tools));
  }
  return block;
}

}  // namespace varve::chat
