// Reads calls that are written as <function=NAME><parameter=KEY>VALUE</parameter></function>.
#pragma once

#include "server/chat/tool_calls.h"

namespace varve::chat {

// How far to look for a value's end.
enum class XmlPatience {
  doubtful,  // the call may be an example that its writer left unfinished
  full,
  none,  // the first closing tags will do; this keeps the time linear for any text
};

// The first function's tag is at `from`. `may_end`: the model has ended its turn where the text
// does. With `will_grow`, a block that touches the end of the text has no arguments yet.
CallBlock read_xml_calls(CallText& text, size_t from, XmlPatience patience, bool may_end,
                         bool will_grow, ToolSchemas& tools);

}  // namespace varve::chat
