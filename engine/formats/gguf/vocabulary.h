#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/formats/gguf/metadata.h"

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

  // What a token adds to an answer. A control token adds nothing, unless it marks reasoning or a
  // call, as Granite's <|tool_call|> does: the answer cannot be read without those. In code or in a
  // call's value, where it `is_quoted`, it adds its spelling.
  std::string_view answer_bytes(int32_t token, bool is_quoted = false) const {
    const std::string_view text = bytes[token];
    const bool shown = is_quoted || kinds[token] != TokenKind::control || text == "<think>" ||
                       text == "</think>" || text == "<tool_call>" || text == "</tool_call>" ||
                       text == "<|tool_call|>";
    return shown ? text : std::string_view();
  }
};

Result<Vocabulary> read_vocabulary(const Metadata& metadata);

// To and from the printable alphabet in which files spell tokens and merges.
std::string spell_bytes(std::string_view bytes);
Result<std::string> unspell_bytes(std::string_view spelling);

}  // namespace varve::gguf
