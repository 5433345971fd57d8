#pragma once

#include <cstdint>
#include <vector>

#include "engine/gguf/vocabulary.h"

namespace varve::grammar {

// The tokens that add bytes to an answer, arranged so that a shared start is read once. It is
// built at first use, since most engines never see a grammar.
class TokenTrie {
 public:
  struct Node {
    uint32_t depth = 0;        // how many bytes come before this one
    uint32_t subtree_end = 0;  // the index of the next node that is not below this one
    int32_t token = -1;        // the one that ends here, if any
    uint8_t byte = 0;
  };

  explicit TokenTrie(const gguf::Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

  const gguf::Vocabulary& vocabulary() const { return vocabulary_; }
  // Each node stands before those below it.
  const std::vector<Node>& nodes();

 private:
  const gguf::Vocabulary& vocabulary_;
  std::vector<Node> nodes_;
};

}  // namespace varve::grammar
