// Divides an answer's bytes, which arrive in pieces, into reasoning, text and calls.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/protocol/reasoning_splitter.h"
#include "engine/protocol/stop_strings.h"
#include "server/chat/call_finder.h"
#include "server/chat/conversation.h"
#include "server/chat/utf8.h"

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

class AnswerReader {
 public:
  // Without tools, a call is just text.
  AnswerReader(AnswerSyntax syntax, std::vector<Tool> tools);

  // These three come before the first bytes. Stop strings apply to the text, not to reasoning or
  // calls.
  void stop_at(std::vector<std::string> stop_strings);
  void take_declared_calls_only();
  // The prompt has begun the answer with this text, which may leave a code fence open.
  void continue_after(std::string_view text) { answer_.calls.pass_over(text); }

  void feed(std::string_view bytes);
  // The bytes that come next are the ending that the engine writes for the reasoning.
  void expect_end_of_reasoning();
  // `by_model`: the model ended the answer, and no limit cut it.
  void finish(bool by_model);
  std::vector<OutputEvent> take_events();

  bool in_reasoning() const { return splitter_.in_reasoning(); }
  bool in_call() const { return splitter_.in_call(); }
  bool is_quoting() const { return splitter_.is_quoting(); }
  // The stop string that ended the answer, or null.
  const std::string* stop_string() const { return stops_.matched(); }

 private:
  // The reasoning, or what follows it.
  struct Part {
    Utf8Repair utf8;
    CallFinder calls;
  };

  void read(const wire::ReasoningSplitter::Parts& parts);
  void read_answer(std::string_view bytes);
  void end_reasoning(Ending ending);
  template <class Delta>
  void emit(const std::vector<CallFinder::Piece>& pieces);
  template <class Delta>
  void emit_text(std::string_view text);

  std::shared_ptr<ToolSchemas> tools_;
  wire::ReasoningSplitter splitter_;
  wire::StopStrings stops_{{}};
  Part reasoning_;
  Part answer_;
  bool has_answer_ = false;
  // White space around markers belongs to the format. So it is dropped at the start of a part, and
  // held at its end.
  bool dropping_space_ = true;
  std::string held_space_;
  bool wrote_text_ = false;
  bool after_call_ = false;
  std::vector<OutputEvent> events_;
};

}  // namespace varve::chat
