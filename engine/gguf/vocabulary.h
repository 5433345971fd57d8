#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/gguf/metadata.h"

namespace varve::gguf {

// The values are GGUF's.
enum class TokenKind : int32_t {
  normal = 1,
  unknown = 2,
  control = 3,       // <|im_start|>
  user_defined = 4,  // <think>
  unused = 5,        // padding
  byte = 6,
};

// A byte-level BPE vocabulary, by token id.
struct Vocabulary {
  std::vector<std::string> bytes;  // raw; an added token's are its own text, and padding has none
  std::vector<TokenKind> kinds;

  // What a token adds to an answer: nothing for a control token.
  std::string_view answer_bytes(int32_t token) const {
    return kinds[token] == TokenKind::control ? std::string_view() : bytes[token];
  }
};

Result<Vocabulary> read_vocabulary(const Metadata& metadata);

// To and from the printable alphabet in which files spell tokens and merges.
std::string spell_bytes(std::string_view bytes);
Result<std::string> unspell_bytes(std::string_view spelling);

}  // namespace varve::gguf
