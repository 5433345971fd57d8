#include "sim/clients/words.h"

#include <algorithm>

namespace varve::sim {

Words::Words(const chat::Tokenizer& tokenizer) {
  constexpr int64_t kSampleTokens = 60;
  constexpr size_t kEnoughWords = 256;
  const auto tokens_in = [&](std::string_view text) {
    std::vector<chat::TokenId> tokens;
    tokenizer.encode(text, tokens);
    return std::ssize(tokens);
  };
  if (tokens_in(text(Random(0), kSampleTokens)) == kSampleTokens) return;
  const auto is_letter = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  for (const std::string_view piece : tokenizer.vocabulary().bytes) {
    if (piece.size() < 2 || piece[0] != ' ' || !std::ranges::all_of(piece.substr(1), is_letter)) {
      continue;
    }
    if (tokens_in(piece) == 1) words_.emplace_back(piece);
    if (words_.size() == kEnoughWords) return;
  }
}

// It starts with a digit, since templates trim spaces.
std::string Words::text(Random random, int64_t tokens) const {
  std::string text;
  for (int64_t token = 0; token < tokens; ++token) {
    if (token == 0 || words_.empty()) {
      text += static_cast<char>('0' + random.below(10));
    } else {
      text += words_[random.below(words_.size())];
    }
  }
  return text;
}

}  // namespace varve::sim
