#pragma once

#include <memory>
#include <span>
#include <vector>

#include "server/chat/turns.h"

namespace varve::chat {

struct TokenizedTurn {
  TurnText text;
  std::vector<TokenId> tokens;  // of an answer, those that the model chose
};

using Transcript = std::vector<std::shared_ptr<const TokenizedTurn>>;

// The latest conversations with their tokens. A follow-up then has only its new turns tokenized,
// and starts with the very tokens that the engine holds, even where the model spelled its answer
// otherwise than the tokenizer and the format would.
//
// Not thread-safe, but a copy is cheap and independent: give one to ChatModel::render.
class PromptCache {
 public:
  static constexpr size_t kCapacity = 32;

  void remember(Transcript transcript);
  // The longest remembered start of `turns`; among equals, the latest.
  Transcript longest_start(std::span<const TurnText> turns) const;
  // At most: turns that transcripts share count for each.
  size_t bytes() const;

 private:
  struct Entry {
    std::shared_ptr<const Transcript> transcript;
    size_t bytes = 0;
  };

  std::vector<Entry> entries_;  // oldest first
};

}  // namespace varve::chat
