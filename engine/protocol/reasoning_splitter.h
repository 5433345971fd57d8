// Finds where an answer's reasoning ends, in bytes that arrive in pieces. The engine uses it for
// stop strings, grammars and limits, and the server to divide the text, so the two agree.
#pragma once

#include <string>
#include <string_view>

#include "engine/protocol/markup.h"

namespace varve::wire {

// The closing marker does not count inside a code span, a fence or a call, if that is closed later,
// nor in mid-sentence if another follows. Until that is known, the bytes from the marker on are
// held. In a fence, one that has a line to itself is in doubt only for a while.
class ReasoningSplitter {
 public:
  struct Parts {
    std::string reasoning;
    std::string gap;  // the white space after the closing marker
    std::string answer;
  };

  // Without `closing` there is no reasoning. Without `opening` the answer begins in it.
  ReasoningSplitter(std::string opening, std::string closing, bool may_call);

  Parts feed(std::string_view bytes);
  // The engine is about to write the closing marker: all so far was reasoning, and no quote is
  // open.
  Parts expect_closing();
  // `by_model`: the model has ended its turn, so that a held marker was the real one.
  Parts finish(bool by_model);

  bool may_yet_open() const { return stage_ == Stage::start; }
  bool in_reasoning() const { return stage_ == Stage::reasoning; }
  bool has_reasoned() const { return has_reasoned_; }
  bool awaits_answer() const { return stage_ == Stage::gap; }
  bool in_call() const { return markup_.calls.is_open(); }
  bool ends_with_call() const { return markup_.calls.has_just_closed(); }
  // Whether a control token would be quoted here, and so stands for its spelling.
  bool is_quoting() const {
    return in_call() || markup_.code.in_fence() || markup_.code.opens_span();
  }

 private:
  enum class Stage { start, reasoning, gap, answer };
  enum class Doubt { none, code, call, mention };

  void feed_start(char byte, Parts& parts);
  void feed_reasoning(char byte, Parts& parts);
  void feed_answer(char byte, Parts& parts);
  void follow_quotes(char byte, Parts& parts);
  bool holds_likely_marker() const;
  void found_marker(Parts& parts);
  void accept_marker(Parts& parts);
  void release(size_t bytes, Parts& parts);

  std::string opening_;
  std::string closing_;
  bool may_call_;
  Stage stage_;
  bool has_reasoned_ = false;
  std::string held_;           // with a doubt, it starts with the marker
  Doubt doubt_ = Doubt::none;  // why that may not be the real one
  char before_held_ = '\n';
  MarkupWatch markup_;
};

}  // namespace varve::wire
