#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/gguf/metadata.h"
#include "engine/gguf/vocabulary.h"
#include "engine/wire/messages.h"

namespace varve::chat {

using wire::TokenId;

// Byte-level BPE. Immutable, so any thread may use it.
class Tokenizer {
 public:
  static Result<Tokenizer> create(const gguf::Metadata& metadata);
  Tokenizer(Tokenizer&&) noexcept;
  ~Tokenizer();

  // Appends ordinary tokens only, whatever the text spells. Invalid UTF-8 becomes U+FFFD. Once
  // another thread sets `abandoned`, it skips the remaining words.
  void encode(std::string_view text, std::vector<TokenId>& tokens,
              const std::atomic<bool>* abandoned = nullptr) const;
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
