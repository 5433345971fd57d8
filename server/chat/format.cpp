#include "server/chat/format.h"

namespace varve::chat {

Result<Format> Format::create(std::string_view source, const Tokenizer& tokenizer,
                              const SpecialTokens& special) {
  const auto spell = [&](std::optional<TokenId> token) {
    return token ? tokenizer.vocabulary().bytes[*token] : "";
  };
  VARVE_ASSIGN(jinja::Template program, jinja::Template::parse(source));
  ChatTemplate chat_template{std::move(program), spell(special.bos), spell(special.eos)};
  VARVE_ASSIGN(TemplateTraits traits, probe_template(chat_template, tokenizer, special.stops));
  Format format(std::move(chat_template), std::move(traits), tokenizer);
  if (special.adds_bos) format.first_token_ = special.bos;
  return format;
}

Result<WrittenPrompt> Format::write(const Conversation& conversation, Budget& budget) const {
  Result<WrittenPrompt> written = try_write(conversation, Reshaping::as_needed, budget);
  if (written.is(ErrorCode::invalid_input)) {
    written = try_write(conversation, Reshaping::strict, budget);
  }
  const bool has_tags =
      traits_.calls == CallSyntax::tagged_json || traits_.calls == CallSyntax::tagged_xml;
  if (written.is(ErrorCode::invalid_input) && has_tags && !conversation.tools.empty()) {
    written = try_write(conversation, Reshaping::tools_as_text, budget);
  }
  if (written.ok() || written.is(ErrorCode::closed)) return written;
  return make_error(ErrorCode::invalid_input, "the model's chat template fails on this request: {}",
                    written.error().message);
}

Result<WrittenPrompt> Format::try_write(const Conversation& conversation, Reshaping reshaping,
                                        Budget& budget) const {
  VARVE_ASSIGN(const jinja::Text prompt, catch_failure([&] {
                 return write_prompt(template_, traits_, conversation, reshaping, budget);
               }));
  if (prompt.bytes().empty()) return Error{ErrorCode::invalid_input, "it writes nothing"};
  WrittenPrompt written{.turns = cut_into_turns(prompt, *tokenizer_, traits_.turn_openers),
                        .syntax = {.reasoning = reasoning_after(prompt, conversation),
                                   .calls = traits_.calls.value_or(CallSyntax::tagged_json)}};
  std::vector<TurnText::Marker>& first = written.turns[0].markers;
  if (first_token_ && (first.empty() || first[0] != TurnText::Marker{0, *first_token_})) {
    first.insert(first.begin(), {0, *first_token_});
  }
  std::vector<int32_t> sizes;
  for (const Message& message : conversation.messages) {
    for (const Picture& picture : message.pictures) sizes.push_back(picture.tokens);
  }
  if (!widen_pads(written.turns, tokenizer_->added_token(kPicturePad).value_or(-1), sizes)) {
    return Error{ErrorCode::invalid_input, "it does not write each picture once"};
  }
  return written;
}

// The markup that opens the answer tells whether the model starts within its reasoning.
Reasoning Format::reasoning_after(const jinja::Text& prompt,
                                  const Conversation& conversation) const {
  if (!traits_.reasons) return Reasoning::none;
  if (conversation.ending == PromptEnd::continued) {
    return conversation.messages.back().text.empty() ? Reasoning::open : Reasoning::none;
  }
  std::string_view opening;
  prompt.for_each_stretch([&](std::string_view bytes, jinja::Origin origin) {
    opening = origin == jinja::Origin::markup ? bytes : "";
  });
  for (const TokenId opener : traits_.turn_openers) {
    const size_t start = opening.rfind(tokenizer_->vocabulary().bytes[opener]);
    if (start != std::string_view::npos) opening.remove_prefix(start);
  }
  if (opening.find(kThinkClose) != std::string_view::npos) return Reasoning::none;
  return opening.find(kThinkOpen) != std::string_view::npos ? Reasoning::open : Reasoning::optional;
}

std::string_view Format::family() const {
  if (traits_.is_llama3) return "llama3";
  if (!traits_.is_chatml) return "other";
  if (!traits_.reasons) return "chatml";
  if (traits_.calls != CallSyntax::tagged_xml) return "qwen3";
  return traits_.has_effort_levels ? "flash-next" : "qwen3.5";
}

}  // namespace varve::chat
