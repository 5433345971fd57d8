// Reads calls from the text that follows an opening marker.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/protocol/markup.h"
#include "server/chat/conversation.h"

namespace varve::chat {

// Either kind of body is understood between the tags, from any model.
enum class CallSyntax {
  tagged_json,  // <tool_call>{"name": ..., "arguments": {...}}</tool_call>
  tagged_xml,   // <tool_call><function=...><parameter=...>...</parameter></function></tool_call>
  bare_json,    // the whole answer is {"name": ..., "parameters": {...}}
  json_list,    // <|tool_call|>[{"name": ..., "arguments": {...}}, ...]
};

using wire::kCallClose;
using wire::kCallListOpen;
using wire::kCallOpen;

// Deeper arguments make no call. Writing them as JSON recurses, and a client could not send them
// back within the limit on a request's depth.
inline constexpr int kMaxArgumentDepth = 50;

class ToolSchemas;

// The answer so far, which notes whether anything that was read from it depended on where it ends.
// If nothing did, more text cannot change the outcome.
class CallText {
 public:
  explicit CallText(std::string_view text) : text_(text) {}

  std::string_view between(size_t from, size_t to) const { return text_.substr(from, to - from); }
  bool is_end(size_t at);
  // '\0' at the end.
  char at(size_t at) { return is_end(at) ? '\0' : text_[at]; }
  bool has(size_t at, std::string_view word);
  // These two give the size if there is no such place.
  size_t find(char byte, size_t from);
  size_t skip(size_t from, std::string_view bytes = wire::kSpace);

  bool touched_end() const { return touched_end_; }
  size_t furthest() const { return furthest_; }

 private:
  std::string_view text_;
  bool touched_end_ = false;
  size_t furthest_ = 0;
};

// What stands between one opening marker and its closing one.
struct CallBlock {
  std::vector<ToolCall> calls;  // none if it makes no sense, or is unfinished
  size_t end = 0;               // or else where it stopped making sense
};

}  // namespace varve::chat
