// A chat template together with what is known of it: it writes conversations as turns.
#pragma once

#include <string>
#include <vector>

#include "server/chat/answer_reader.h"
#include "server/chat/template_input.h"
#include "server/chat/turns.h"

namespace varve::chat {

// What a model's file says of its special tokens.
struct SpecialTokens {
  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
  bool adds_bos = false;  // a prompt starts with it, whether or not the template writes it
  std::vector<TokenId> stops;
};

struct WrittenPrompt {
  std::vector<TurnText> turns;  // the last is the one that the model goes on with
  AnswerSyntax syntax;
};

class Format {
 public:
  // It refers to the tokenizer.
  static Result<Format> create(std::string_view source, const Tokenizer& tokenizer,
                               const SpecialTokens& special);

  // There is at least one message. An error is the request's fault, or `closed` if the budget was
  // stopped.
  Result<WrittenPrompt> write(const Conversation& conversation, Budget& budget) const;

  const TemplateTraits& traits() const { return traits_; }
  // The nearest value of --chat-format, or "other".
  std::string_view family() const;

 private:
  Format(ChatTemplate chat_template, TemplateTraits traits, const Tokenizer& tokenizer)
      : template_(std::move(chat_template)), traits_(std::move(traits)), tokenizer_(&tokenizer) {}

  Result<WrittenPrompt> try_write(const Conversation& conversation, Reshaping reshaping,
                                  Budget& budget) const;
  Reasoning reasoning_after(const jinja::Text& prompt, const Conversation& conversation) const;

  ChatTemplate template_;
  TemplateTraits traits_;
  const Tokenizer* tokenizer_;
  std::optional<TokenId> first_token_;
};

}  // namespace varve::chat
