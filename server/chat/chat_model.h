// The text side of a model: conversations to tokens, and an answer's tokens to text, reasoning and
// tool calls.
//
// Start with ChatModel. It owns the Tokenizer and the Format, which is the model's Jinja chat
// template together with what probing has shown that it can write (template_traits.h). Each answer
// has an OutputParser of its own. Only the template's own text can become a control token; a user's
// text never does.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/formats/gguf/metadata.h"
#include "engine/protocol/messages.h"
#include "server/chat/conversation.h"
#include "server/chat/model_sampling.h"
#include "server/chat/output_parser.h"
#include "server/chat/prompt_cache.h"
#include "server/chat/raw_prompt.h"
#include "server/chat/tokenizer.h"

namespace varve::chat {

class Format;
struct SpecialTokens;

struct Prompt {
  std::vector<TokenId> tokens;
  std::vector<int32_t> boundaries;  // for wire::Submit: where each turn but the first starts
  Transcript turns;                 // those before the last boundary
  std::vector<int32_t> pictures;    // where each one's tokens start
  AnswerSyntax syntax;

  // For ChatModel::transcript.
  TurnText opening;       // after the last boundary
  Conversation settings;  // without messages and tools
  const Format* format = nullptr;
};

// Immutable, so any thread may use it.
class ChatModel {
 public:
  static Result<std::unique_ptr<ChatModel>> create(const gguf::Metadata& metadata,
                                                   ChatFormat format = ChatFormat::own);
  ~ChatModel();

  // An error is the request's fault, or `closed` if the budget was stopped.
  Result<Prompt> render(const Conversation& conversation, const PromptCache& cache,
                        Budget& budget) const;
  // With a budget of its own.
  Result<Prompt> render(const Conversation& conversation, const PromptCache& cache = {}) const;
  // For PromptCache::remember: the prompt's turns, and the answer's if it ended cleanly.
  Transcript transcript(const Prompt& prompt, const OutputParser& answer) const;

  // In these three, `syntax` is that of the conversation's prompt.
  // The parser refers to this model, but not to `conversation`.
  OutputParser parser(const Conversation& conversation, AnswerSyntax syntax,
                      std::vector<std::string> stop_strings) const;
  // What the model's file and its makers advise, for fields that the request leaves out. The seed
  // is 0.
  wire::Sampling default_sampling(const Conversation& conversation, AnswerSyntax syntax) const;
  // Ends reasoning that is still going on after `tokens` of the answer.
  wire::ReasoningLimit reasoning_limit(AnswerSyntax syntax, int32_t tokens) const;
  // Of the answer to a plain question.
  AnswerSyntax usual_syntax(std::optional<bool> thinking = {}) const;

  const std::vector<TokenId>& stop_tokens() const { return stop_tokens_; }
  const Tokenizer& tokenizer() const { return tokenizer_; }
  const RawFormat& raw() const { return *raw_; }
  std::string_view format_name() const;
  // Whether the format and the vocabulary have a way to write one.
  bool can_write_pictures() const;
  // What the file asks for and varve cannot do, for the log.
  const std::vector<std::string>& warnings() const { return warnings_; }
  // For the log too: where a prompt is not what jinja2 makes of the template. It may be empty.
  const std::string& departures() const { return departures_; }

 private:
  explicit ChatModel(Tokenizer tokenizer);

  Status choose_formats(const gguf::Metadata& metadata, ChatFormat chosen,
                        const SpecialTokens& special);
  void warn_of_formats();

  Tokenizer tokenizer_;
  std::shared_ptr<const Format> format_;
  std::shared_ptr<const Format> tool_format_;  // for conversations with tools; mostly the same
  std::optional<RawFormat> raw_;
  std::vector<TokenId> stop_tokens_;
  SamplingChoices file_sampling_;
  std::vector<std::string> warnings_;
  std::string departures_;
};

}  // namespace varve::chat
