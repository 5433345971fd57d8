// varve's own chat templates: those that --chat-format names, and that synthetic models carry.
#pragma once

#include <string>
#include <string_view>

#include "engine/protocol/choices.h"

namespace varve::gguf {

// For any but the file's own.
std::string builtin_chat_template(ChatFormat format);

// How Qwen2.5 is told of tools: these words, each tool's JSON on a line of its own, and those.
inline constexpr std::string_view kJsonToolsOpening =
    "# Tools\n\nYou may call one or more functions to assist with the user query.\n\nYou are "
    "provided with function signatures within <tools></tools> XML tags:\n<tools>";
inline constexpr std::string_view kJsonToolsClosing =
    "\n</tools>\n\nFor each function call, return a json object with function name and arguments "
    "within <tool_call></tool_call> XML tags:\n<tool_call>\n{\"name\": <function-name>, "
    "\"arguments\": <args-json-object>}\n</tool_call>";

}  // namespace varve::gguf
