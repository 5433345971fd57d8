#pragma once

#include <string_view>
#include <vector>

#include "server/chat/conversation.h"

namespace varve::chat {

enum class CallSyntax {
  tagged_json,  // <tool_call>{"name": ..., "arguments": {...}}</tool_call>
  tagged_xml,   // <tool_call><function=...><parameter=...>...</parameter></function></tool_call>
  bare_json,    // the whole answer is {"name": ..., "parameters": {...}}
  json_list,    // <|tool_call|>[{"name": ..., "arguments": {...}}, ...], which ends the answer
};

inline constexpr std::string_view kCallOpen = "<tool_call>";
inline constexpr std::string_view kCallListOpen = "<|tool_call|>";
inline constexpr std::string_view kCallClose = "</tool_call>";

// Deeper arguments make no call. Writing them as JSON recurses, and a client could not send them
// back within the limit on a request's depth.
inline constexpr int kMaxArgumentDepth = 50;

// A body is what follows kCallOpen. Either tagged syntax is understood from any model.

// Whether a kCallClose after `body` would be part of an argument.
bool stops_inside_argument(std::string_view body);
// Whether `body` is a whole call even without its kCallClose.
bool is_whole_call(std::string_view body);
// The calls in a body that the model has ended, repaired if need be; none if it makes no sense.
std::vector<ToolCall> parse_calls(std::string_view body, const std::vector<Tool>& tools);

}  // namespace varve::chat
