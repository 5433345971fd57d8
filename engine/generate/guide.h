#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/grammar/matcher.h"
#include "engine/wire/messages.h"
#include "engine/wire/stop_strings.h"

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

// Holds an answer to its request's grammar, reasoning limit and repetition limit. Its state is a
// function of the answer's tokens. A copy is cheap, and can be led down a draft.
class Guide {
 public:
  Guide(const wire::Submit& request, grammar::TokenTrie& trie);

  // The tokens that may come next; nothing if all may.
  std::optional<grammar::TokenMask> mask() const;
  void observe(wire::TokenId token);
  // The answer should end: it is going round in circles.
  bool runs_away() const { return runs_away_; }

 private:
  enum class Reasoning { not_yet, going_on, over };

  bool forces_ending() const;
  void observe_reasoning(std::string_view bytes, bool repeats);

  const gguf::Vocabulary* vocabulary_;
  std::vector<wire::TokenId> stop_tokens_;
  std::shared_ptr<grammar::Matcher> matcher_;  // null without a grammar
  grammar::Matcher::Position position_;

  wire::ReasoningLimit limit_;  // what is left of its tokens and of its forced ending
  Reasoning reasoning_;
  size_t opened_bytes_ = 0;
  wire::StopStrings closing_;
  int32_t repeat_limit_;
  RepeatWatch repeats_;
  bool runs_away_ = false;
};

}  // namespace varve
