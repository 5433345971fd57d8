#include "server/chat/json_calls.h"

#include <algorithm>

#include "server/chat/json_text.h"
#include "server/chat/tool_schemas.h"

namespace varve::chat {
namespace {

using JsonMembers = std::vector<JsonMember>;

// Where the value at `from` stops, and with how many brackets open.
struct Extent {
  size_t end = 0;
  int64_t depth = 0;
  char last = 0;  // that is not white space, and a quote inside a string
};

Extent extent_of(CallText& text, size_t from) {
  Extent extent{from};
  for (char quote = 0; !text.is_end(extent.end);) {
    const char byte = text.at(extent.end);
    if (quote == 0 && (byte == '<' || byte == '`')) break;
    ++extent.end;
    if (quote != 0) {
      if (byte == '\\' && !text.is_end(extent.end)) ++extent.end;
      if (byte == quote) quote = 0;
      continue;
    }
    if (!wire::is_space(byte)) extent.last = byte;
    if (byte == '"' || byte == '\'') quote = byte;
    if (byte == '{' || byte == '[') ++extent.depth;
    if ((byte == '}' || byte == ']') && --extent.depth == 0) break;
  }
  return extent;
}

std::optional<ToolCall> call_of(std::string_view json, ToolSchemas& tools) {
  const JsonMembers members = json_object(json).value_or(JsonMembers());
  const JsonMember* name = find_member(members, "name");
  if (name == nullptr || json_type(name->json) != "string" || name->text.empty()) {
    return std::nullopt;
  }
  const JsonMember* given = find_member(members, "arguments");
  if (given == nullptr) given = find_member(members, "parameters");
  if (given == nullptr && members.size() > 1) return std::nullopt;
  // A bracket that closed too early has left an argument outside, where it would be lost.
  const auto is_stray = [&](const JsonMember& member) {
    return &member != name && &member != given && member.key != "type" && member.key != "id" &&
           tools.declares(name->text, member.key);
  };
  if (std::ranges::any_of(members, is_stray)) return std::nullopt;
  if (given == nullptr || given->json == "null" || given->text.empty()) {
    return ToolCall{"", name->text, "{}"};
  }
  // By way of `text`, an object wrapped in a string is taken too.
  const auto arguments = repair_json(given->text);
  if (!arguments || json_type(*arguments) != "object") return std::nullopt;
  return ToolCall{"", name->text, *arguments};
}

bool add_calls(std::string_view value, ToolSchemas& tools, std::vector<ToolCall>& calls) {
  const auto json = repair_json(value);
  if (!json) return false;
  for (const JsonMember& item :
       json_type(*json) == "array" ? json_members(*json).value() : JsonMembers{{.json = *json}}) {
    auto call = call_of(item.json, tools);
    if (!call) return false;
    calls.push_back(*std::move(call));
  }
  return true;
}

}  // namespace

CallBlock read_json_calls(CallText& text, size_t from, JsonEnding ending, bool may_end,
                          ToolSchemas& tools) {
  constexpr std::string_view kFence = "```";
  const bool is_fenced = text.has(from, kFence);
  size_t at = is_fenced ? text.skip(text.skip(from + kFence.size(), "json")) : from;
  CallBlock block{.end = at};
  while (text.at(at) == '{' || text.at(at) == '[') {
    const Extent value = extent_of(text, at);
    // Missing brackets are made up for before the closing tag. At the end of the turn that goes
    // for the outermost alone, since the arguments might have gone on.
    const bool is_whole =
        value.depth == 0 || text.has(value.end, kCallClose) ||
        (is_fenced && text.has(value.end, kFence)) ||
        (may_end && value.depth == 1 && value.last == '}' && text.is_end(value.end));
    if (!is_whole || !add_calls(text.between(at, value.end), tools, block.calls)) {
      return {.end = value.end};
    }
    block.end = value.end;
    for (at = text.skip(block.end); text.at(at) == '}' || text.at(at) == ']'; at = text.skip(at)) {
      block.end = ++at;
    }
    if (text.at(at) == ',' || text.at(at) == ';') at = text.skip(at + 1);
  }
  if (is_fenced && text.has(at, kFence)) at = text.skip(block.end = at + kFence.size());
  bool is_closed =
      ending == JsonEnding::anything ||
      (ending == JsonEnding::tag_or_end && (text.is_end(at) ? may_end : text.has(at, kCallOpen)));
  for (; text.has(at, kCallClose); is_closed = true) {
    at = text.skip(block.end = at + kCallClose.size());
  }
  if (!is_closed) return {.end = at};
  return block;
}

}  // namespace varve::chat
