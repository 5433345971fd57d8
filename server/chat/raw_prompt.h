// Prompts without a chat format: a text to continue, or a gap in a file to fill in (fill in the
// middle, FIM).
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "server/chat/turns.h"

namespace varve::chat {

// Text and token ids, as a client may mix them. Each string is tokenized by itself.
using RawText = std::vector<std::variant<std::string, TokenId>>;

struct ProjectFile {
  std::string name;
  std::string text;
};

// What an editor sends to llama.cpp's /infill besides the text around the cursor.
struct EditorContext {
  std::vector<ProjectFile> files;
  std::string line_start;  // between the prefix and the cursor
};

struct RawPrompt {
  RawText text;                         // without a suffix, it may spell control tokens
  std::optional<RawText> suffix;        // the answer goes between `text` and this
  std::optional<EditorContext> editor;  // needs a suffix, and lets the prompt be cut to fit
  bool adds_bos = true;                 // if the model's file asks for one
};

struct RawTokens {
  std::vector<TokenId> tokens;
  // Ascending: where what an editor's next requests will repeat ends.
  std::vector<int32_t> boundaries;
  bool was_cut = false;
};

// Immutable, so any thread may use it. An error is the request's fault. A budget's shortfall is
// thrown as a Failure.
class RawFormat {
 public:
  // It refers to the tokenizer. `bos` is set if prompts start with it.
  RawFormat(const gguf::Metadata& metadata, const Tokenizer& tokenizer, std::optional<TokenId> bos,
            std::vector<TokenId> chat_stops);

  Result<RawTokens> write(const RawPrompt& prompt, int64_t context, Budget* budget = nullptr) const;

  // A user-defined token, such as <think>, is found in any text, as the model's own tokenizer does.
  enum class Controls { stay_text, become_tokens };
  Result<std::vector<TokenId>> tokenize(const RawText& text, Controls controls,
                                        Budget* budget = nullptr) const;

  // To the tokens of `text`, unless they have it. A text that starts with an id is taken as it is.
  void add_bos(const RawText& text, std::vector<TokenId>& tokens) const;
  std::optional<TokenId> bos() const { return bos_; }
  // Those of a chat, and those with which a model starts another file.
  const std::vector<TokenId>& stop_tokens() const { return stops_; }
  // The three markers of a gap, if the model has them.
  std::optional<std::array<TokenId, 3>> gap_markers() const;

 private:
  bool is_control(TokenId token) const;
  void encode(std::string_view text, Controls controls, std::vector<TokenId>& tokens,
              Budget* budget) const;
  std::vector<TokenId> write_files(std::span<const ProjectFile> files, Budget* budget) const;
  Result<RawTokens> write_gap(const RawPrompt& prompt, int64_t context, Budget* budget) const;

  const Tokenizer* tokenizer_;
  std::optional<TokenId> bos_;
  std::optional<TokenId> prefix_;
  std::optional<TokenId> suffix_;
  std::optional<TokenId> middle_;
  std::optional<TokenId> repository_;
  std::optional<TokenId> file_;
  std::vector<TokenId> stops_;
};

size_t count_bytes(const RawText& text);
size_t count_bytes(const RawPrompt& prompt);

// Control tokens too. The ids are those of the vocabulary.
std::string spell(std::span<const TokenId> tokens, const gguf::Vocabulary& vocabulary);
std::string spell(const RawText& text, const gguf::Vocabulary& vocabulary);
std::string spell(const TurnText& turn, const gguf::Vocabulary& vocabulary);

}  // namespace varve::chat
