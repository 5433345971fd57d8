#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/formats/gguf/metadata.h"
#include "engine/formats/gguf/vocabulary.h"
#include "engine/protocol/messages.h"
#include "engine/seam/budget.h"

namespace varve::chat {

using wire::TokenId;

// Byte-level BPE. Immutable, so any thread may use it.
class Tokenizer {
 public:
  static Result<Tokenizer> create(const gguf::Metadata& metadata);
  Tokenizer(Tokenizer&&) noexcept;
  ~Tokenizer();

  // Appends ordinary tokens only, whatever the text spells. Invalid UTF-8 becomes U+FFFD. If
  // there is a budget, it may throw a Failure.
  void encode(std::string_view text, std::vector<TokenId>& tokens, Budget* budget = nullptr) const;
  // The control or user-defined token with this text.
  std::optional<TokenId> added_token(std::string_view text) const;
  // The longest added token that `text` starts with.
  std::optional<TokenId> leading_added_token(std::string_view text) const;
  const gguf::Vocabulary& vocabulary() const;

 private:
  struct Parts;
  explicit Tokenizer(std::unique_ptr<const Parts> parts);

  std::unique_ptr<const Parts> parts_;
};

}  // namespace varve::chat
