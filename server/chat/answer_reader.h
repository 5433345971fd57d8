#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "server/chat/conversation.h"
#include "server/chat/tool_calls.h"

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

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";

enum class Reasoning {
  none,
  optional,  // the answer may begin with kThinkOpen
  open,      // the prompt ended with it
};

struct AnswerSyntax {
  Reasoning reasoning = Reasoning::none;
  CallSyntax calls = CallSyntax::tagged_json;
};

// Divides an answer's text, which arrives in pieces, into reasoning, text and calls.
class AnswerReader {
 public:
  // Without tools, a call is just text.
  AnswerReader(AnswerSyntax syntax, std::vector<Tool> tools);

  void feed(std::string_view text);
  // `by_model`: the model ended the answer, and no limit cut it.
  void finish(bool by_model);
  std::vector<OutputEvent> take_events();

  bool in_reasoning() const { return part_ == Part::reasoning || part_ == Part::call_in_reasoning; }
  bool in_text() const { return part_ == Part::text; }

 private:
  enum class Part { start, reasoning, call_in_reasoning, text, call, bare_call };

  // Each is true if it went on to another part.
  bool read_start();
  bool read_reasoning();
  bool read_call_in_reasoning();
  bool read_text();
  bool read_call();

  void read();
  bool enter(Part part);
  std::string take(size_t bytes, size_t then_skip = 0);
  size_t search(std::string_view marker);
  template <class Delta>
  void emit(std::string_view text);
  bool emit_calls(std::string_view body);
  void finish_call();

  AnswerSyntax syntax_;
  std::vector<Tool> tools_;
  Part part_ = Part::start;
  std::string pending_;
  size_t searched_ = 0;  // no marker starts in pending_ before this
  // White space around markers belongs to the format. So it is dropped at the start of a part, and
  // held at its end.
  bool dropping_space_ = false;
  std::string held_space_;
  bool wrote_text_ = false;
  bool after_call_ = false;
  std::vector<OutputEvent> events_;
};

}  // namespace varve::chat
