// Reads calls that are written as JSON.
#pragma once

#include "server/chat/tool_calls.h"

namespace varve::chat {

// What has to follow a call's JSON.
enum class JsonEnding {
  closing_tag,
  tag_or_end,  // or the end of the answer, or the next call
  anything,
};

// The body begins at `from`: objects, or lists of them, perhaps in a code fence. `may_end`: the
// model has ended its turn where the text does.
CallBlock read_json_calls(CallText& text, size_t from, JsonEnding ending, bool may_end,
                          ToolSchemas& tools);

}  // namespace varve::chat
