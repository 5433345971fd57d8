// What an answer's text decides: which tokens may come next, and when the answer ends.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/generate/grammar/matcher.h"
#include "engine/protocol/messages.h"
#include "engine/protocol/reasoning_splitter.h"
#include "engine/protocol/stop_strings.h"

namespace varve {

// Notices when an answer's last `limit` tokens only repeat a stretch, eight times or more.
class RepeatWatch {
 public:
  explicit RepeatWatch(int32_t limit);

  // True once it has.
  bool observe(wire::TokenId token);

 private:
  int32_t limit_;
  std::vector<wire::TokenId> recent_;  // latest first
  std::vector<int32_t> runs_;          // [i]: tokens in a row that equalled recent_[i]
};

// Holds an answer to its request's grammar, stops, reasoning limit and repetition limit. Its state
// is a function of the request and the answer's tokens. A copy is cheap, and can be led down a
// draft.
class Guide {
 public:
  Guide(const wire::Submit& request, grammar::TokenTrie& trie);

  // The tokens that may come next; nothing if all may.
  std::optional<grammar::TokenMask> mask() const;
  // Whether this token would leave no answer: it ends the turn inside the reasoning, or ends the
  // reasoning with text that the grammar rules out.
  bool spoils_answer(wire::TokenId token) const;
  // Lets the reasoning's limit run out now, and returns the token that comes next.
  wire::TokenId end_reasoning();
  // Whether the next token is the first of the ending that the engine writes for the reasoning.
  bool begins_forced_ending() const { return forces_ending() && forced_ == 0; }
  wire::Finish observe(wire::TokenId token);

 private:
  using Position = grammar::Matcher::Position;

  bool forces_ending() const;
  bool is_stop(wire::TokenId token) const;
  std::string_view bytes_of(wire::TokenId token) const;
  Position position_after(const wire::ReasoningSplitter::Parts& parts) const;
  bool reaches_stop_string(std::string_view answer);

  const gguf::Vocabulary* vocabulary_;
  std::vector<wire::TokenId> stop_tokens_;
  wire::StopStrings stop_strings_;
  std::shared_ptr<grammar::Matcher> matcher_;  // null without a grammar
  Position position_;
  // After the bytes that lie before any stop string. Unset without a grammar or stop strings.
  std::optional<Position> kept_position_;

  wire::ReasoningLimit limit_;  // with what is left of its tokens
  size_t forced_ = 0;           // tokens of its ending
  wire::ReasoningSplitter splitter_;
  int32_t repeat_limit_;
  RepeatWatch repeats_;
};

}  // namespace varve
