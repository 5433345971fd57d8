// OpenAI's custom tools take free text. A model knows only functions, so it sees one with a single
// string argument.
#pragma once

#include <string>

#include "engine/protocol/field.h"
#include "server/chat/conversation.h"

namespace varve::api {

// A grammar in its `format` goes into the description, and makes the tool strict.
chat::Tool read_custom_tool(const Field& tool);

// From a call's text to its arguments, and back.
std::string custom_arguments(const Field& input);
std::string custom_input(const chat::ToolCall& call);

}  // namespace varve::api
