#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "engine/wire/messages.h"
#include "server/chat/conversation.h"

namespace varve::chat {

// Text in an event is valid UTF-8, and never empty.
struct ReasoningDelta {
  std::string text;
};
struct TextDelta {
  std::string text;
};

// Reasoning comes first. A ToolCall is whole, its arguments a JSON object and its id empty.
using OutputEvent = std::variant<ReasoningDelta, TextDelta, ToolCall>;

// Turns one answer's tokens into events. Joined up, these depend on the answer's bytes alone, not
// on how tokens divide them.
class OutputParser {
 public:
  struct State;
  explicit OutputParser(std::unique_ptr<State> state);
  OutputParser(OutputParser&&) noexcept;
  OutputParser& operator=(OutputParser&&) noexcept;
  ~OutputParser();

  // Takes every token. `finish` is wire::Token's; with the last, all that was held back comes out,
  // except for a tool call that was cut short.
  std::vector<OutputEvent> feed(wire::TokenId token, wire::Finish finish);

  // The stop string that ended the answer, or null.
  const std::string* stop_string() const;
  int32_t reasoning_tokens() const;
  int32_t tool_calls() const;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace varve::chat
