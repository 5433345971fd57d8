// Divides text that arrives in pieces into calls and the text around them.
#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "server/chat/tool_calls.h"

namespace varve::chat {

enum class Ending {
  by_model,
  by_stop_string,
  by_limit,
};

// A marker that begins a line opens a call. Anywhere else it may be an example, and then the call
// counts only if the turn ends with it: in code, in reasoning, without its opening tag, or to a
// tool that is not declared. That is also how a fence which is never closed loses no call. In a
// block quote or an indented block it never counts.
//
// The outcome does not depend on how the text is divided, and the time is linear in its length.
class CallFinder {
 public:
  using Piece = std::variant<std::string, ToolCall>;

  CallFinder(CallSyntax syntax, std::shared_ptr<ToolSchemas> tools, bool is_reasoning);

  void take_declared_calls_only() { takes_undeclared_ = false; }
  // Takes it as text, whatever it holds.
  void pass_over(std::string_view text);
  std::vector<Piece> feed(std::string_view text);
  // A call that the model did not get to finish is dropped. One that it left unfinished is text.
  std::vector<Piece> finish(Ending ending);

 private:
  enum class Line { empty, indented, block_quote, text };

  // Where an opening marker stands.
  struct Place {
    bool is_quoted = false;
    bool is_in_sentence = false;
    bool lacks_tag = false;
  };
  // The first `bytes` are these calls, or else text.
  struct Verdict {
    std::vector<ToolCall> calls;
    size_t bytes = 1;
    bool is_dropped = false;
  };

  std::vector<Piece> read();
  bool opens_call(CallText& text, size_t at, bool starts_line) const;
  Verdict judge(CallText& text);
  bool is_set_apart(std::string_view block) const;
  Verdict judge_failure(CallText& text, Place place, size_t end) const;
  CallBlock read_block(CallText& text, size_t at, Place place);
  bool ends_turn(CallText& text, Place place, CallBlock& block);
  bool is_hurried() const;

  CallSyntax syntax_;
  std::shared_ptr<ToolSchemas> tools_;
  bool is_reasoning_;
  bool takes_undeclared_ = true;
  std::optional<Ending> ending_;

  std::string held_;     // it starts with what may be an opening marker
  size_t retry_at_ = 0;  // its size at which to look again
  wire::CodeWatch code_;
  Line line_ = Line::empty;
  size_t column_ = 0;
  bool is_blank_ = true;  // all that has been passed over
  size_t passed_ = 0;
  size_t reread_ = 0;   // bytes that were looked at, and then put back
  size_t horizon_ = 0;  // how far anything has looked
};

}  // namespace varve::chat
