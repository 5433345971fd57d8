// Random texts of a given length in tokens, whatever the model's vocabulary.
#pragma once

#include <string>
#include <vector>

#include "engine/seam/random.h"
#include "server/chat/tokenizer.h"

namespace varve::sim {

class Words {
 public:
  // Digits, each of which is one token in every vocabulary of `varve synth`.
  Words() = default;
  // Digits too, unless the tokenizer joins them, as Llama 3's does.
  explicit Words(const chat::Tokenizer& tokenizer);

  std::string text(Random random, int64_t tokens) const;

 private:
  std::vector<std::string> words_;  // each is one token, and starts with a space
};

}  // namespace varve::sim
