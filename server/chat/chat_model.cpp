#include "server/chat/chat_model.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "engine/formats/gguf/chat_templates.h"
#include "server/chat/format.h"
#include "server/chat/json_text.h"
#include "server/chat/utf8.h"

namespace varve::chat {
namespace {

constexpr std::string_view kChatFormatAdvice =
    "name the nearest format with --chat-format: chatml, qwen3, qwen3.5, flash-next or llama3";
constexpr std::string_view kUnreadableCalls =
    "the model's chat template writes tool calls in a syntax that varve cannot read";

Result<SpecialTokens> read_special_tokens(const gguf::Metadata& metadata,
                                          const Tokenizer& tokenizer) {
  const auto read = [&](std::string_view name) -> Result<std::optional<TokenId>> {
    const std::string key = fmt::format("tokenizer.ggml.{}_token_id", name);
    if (!metadata.has(key)) return std::optional<TokenId>();
    VARVE_ASSIGN(const int64_t token, metadata.integer(key));
    if (token < 0 || token >= std::ssize(tokenizer.vocabulary().bytes)) {
      return make_error(ErrorCode::invalid_input, "{} is {}, which is no token", key, token);
    }
    return std::optional(static_cast<TokenId>(token));
  };
  SpecialTokens special;
  VARVE_ASSIGN(special.bos, read("bos"));
  VARVE_ASSIGN(special.eos, read("eos"));
  // Llama 3's files often leave the key out, and llama.cpp then adds the token.
  VARVE_ASSIGN(const std::string pre, metadata.text("tokenizer.ggml.pre"));
  VARVE_ASSIGN(special.adds_bos,
               metadata.boolean("tokenizer.ggml.add_bos_token", pre == "llama-bpe"));
  // Most files name one end token, but models are trained to end on any of these.
  for (const auto* name : {"eos", "eot", "eom"}) {
    VARVE_ASSIGN(const std::optional<TokenId> token, read(name));
    if (token) special.stops.push_back(*token);
  }
  for (const auto* text :
       {"<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"}) {
    if (const auto token = tokenizer.added_token(text)) special.stops.push_back(*token);
  }
  return special;
}

Result<std::string> builtin_source(ChatFormat format, const Tokenizer& tokenizer) {
  using Markers = std::vector<std::string_view>;
  for (const std::string_view marker :
       format == ChatFormat::llama3
           ? Markers{"<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"}
           : Markers{"<|im_start|>", "<|im_end|>"}) {
    if (tokenizer.added_token(marker)) continue;
    return make_error(ErrorCode::unsupported,
                      "the model has no token {}, which the format {} needs; see --chat-format",
                      marker, word_for(kChatFormatWords, format));
  }
  return gguf::builtin_chat_template(format);
}

bool uses_tools(const Conversation& conversation) {
  return !conversation.tools.empty() ||
         std::ranges::any_of(conversation.messages,
                             [](const Message& message) { return !message.tool_calls.empty(); });
}

// template_input.cpp makes up for each of these. `for_tools` are the traits of the model's own
// template for conversations with tools.
std::string describe_departures(const TemplateTraits& traits, const TemplateTraits& for_tools) {
  std::vector<std::string_view> parts;
  const auto add_unless = [&](bool is_shown, std::string_view part) {
    if (!is_shown) parts.push_back(part);
  };
  add_unless(for_tools.shows_tools, "tools");
  add_unless(for_tools.shows_calls, "tool calls in the history");
  add_unless(!for_tools.shows_calls || for_tools.shows_parallel_calls, "several calls in a turn");
  add_unless(!for_tools.needs_null_beside_calls || !for_tools.shows_calls,
             "tool calls in the history beside a text");
  add_unless(for_tools.shows_results, "tools' results");
  add_unless(traits.shows_system, "system messages");
  if (traits.shows_system) {
    add_unless(traits.shows_second_system, "a second system message");
    add_unless(traits.shows_late_system && traits.shows_only_system_late,
               "a system message after the start");
  }
  add_unless(!traits.shows_only_thinking, "reasoning_content, which it reads as 'thinking'");
  if (parts.empty()) return "";
  return fmt::format(
      "unlike jinja2, varve writes these into a prompt, though the model's chat template would "
      "drop or refuse them: {}",
      fmt::join(parts, "; "));
}

// Whether a turn, as the template writes it, holds all that the model was given and wrote. If the
// template leaves the reasoning out, say, the model's own tokens must not bring it back.
bool says_the_same(const TurnText& turn, const TurnText& opening, const Message& answer) {
  constexpr size_t kSampleBytes = 64;  // a search for all of a long text could take quadratic time
  const auto holds = [&](std::string_view part) {
    return turn.text.find(part.substr(0, kSampleBytes)) != std::string::npos;
  };
  const std::string_view reasoning = trim(answer.reasoning);
  const std::string_view text = trim(answer.text);
  return std::ranges::mismatch(opening.markers, turn.markers).in1 == opening.markers.end() &&
         turn.text.starts_with(opening.text) && holds(reasoning) && holds(text) &&
         turn.text.size() >= reasoning.size() + text.size();
}

void append(std::vector<TokenId>& tokens, const std::vector<TokenId>& more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
}

// For a turn that is about to be appended. An answer may have pads that stand for no picture, but
// its text has no marker for them.
void find_pictures(const TokenizedTurn& turn, TokenId pad, Prompt& prompt) {
  if (std::ranges::count(turn.text.markers, pad, &TurnText::Marker::token) == 0) return;
  for (size_t i = 1; i < turn.tokens.size(); ++i) {
    if (turn.tokens[i] != pad || turn.tokens[i - 1] == pad) continue;
    prompt.pictures.push_back(static_cast<int32_t>(prompt.tokens.size() + i));
  }
}

}  // namespace

Result<std::unique_ptr<ChatModel>> ChatModel::create(const gguf::Metadata& metadata,
                                                     ChatFormat format) {
  VARVE_ASSIGN(Tokenizer tokenizer, Tokenizer::create(metadata));
  std::unique_ptr<ChatModel> model(new ChatModel(std::move(tokenizer)));
  VARVE_ASSIGN(const SpecialTokens special, read_special_tokens(metadata, model->tokenizer_));
  VARVE_TRY(model->choose_formats(metadata, format, special));
  std::vector<TokenId>& stops = model->stop_tokens_ = special.stops;
  if (const auto end = model->format_->traits().end_token) stops.push_back(*end);
  std::ranges::sort(stops);
  stops.erase(std::unique(stops.begin(), stops.end()), stops.end());
  model->raw_.emplace(metadata, model->tokenizer_, special.adds_bos ? special.bos : std::nullopt,
                      stops);
  model->warn_of_formats();
  model->file_sampling_ = read_file_sampling(metadata, model->warnings_);
  return model;
}

ChatModel::ChatModel(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

ChatModel::~ChatModel() = default;

Status ChatModel::choose_formats(const gguf::Metadata& metadata, ChatFormat chosen,
                                 const SpecialTokens& special) {
  const auto load = [&](std::string_view source) -> Result<std::shared_ptr<const Format>> {
    Result<Format> format = Format::create(source, tokenizer_, special);
    if (format.ok()) return std::make_shared<const Format>(*std::move(format));
    return make_error(ErrorCode::unsupported, "the model's chat template cannot be used: {}; {}",
                      format.error().message, kChatFormatAdvice);
  };
  const bool is_own = chosen == ChatFormat::own;
  VARVE_ASSIGN(const std::string source, is_own ? metadata.text("tokenizer.chat_template", "")
                                                : builtin_source(chosen, tokenizer_));
  if (source.empty()) {
    return make_error(ErrorCode::unsupported, "the model file has no chat template; {}",
                      kChatFormatAdvice);
  }
  VARVE_ASSIGN(format_, load(source));
  tool_format_ = format_;
  if (!is_own) return {};
  VARVE_ASSIGN(const std::string for_tools, metadata.text("tokenizer.chat_template.tool_use", ""));
  if (!for_tools.empty()) {
    VARVE_ASSIGN(tool_format_, load(for_tools));
  }
  const TemplateTraits& traits = format_->traits();
  departures_ = describe_departures(traits, tool_format_->traits());
  if (for_tools.empty() && traits.is_llama3 && !traits.shows_tools && !traits.shows_calls) {
    VARVE_ASSIGN(tool_format_, load(gguf::builtin_chat_template(ChatFormat::llama3)));
  }
  return {};
}

void ChatModel::warn_of_formats() {
  if (const TemplateTraits& traits = tool_format_->traits(); !traits.calls) {
    const std::string& example = traits.unreadable_call;
    warnings_.push_back(fmt::format(
        "{}{}, so requests with tools are refused", kUnreadableCalls,
        example.empty() ? ""
                        : fmt::format(" ({})", quote_json(repair_utf8(example.substr(0, 160))))));
  }
  if (const std::string& ending = format_->traits().other_reasoning_ending; !ending.empty()) {
    warnings_.push_back(fmt::format(
        "the model's chat template ends reasoning with {}, which varve does not look for, so "
        "reasoning comes as part of the answer",
        quote_json(repair_utf8(ending.substr(0, 80)))));
  }
}

Result<Prompt> ChatModel::render(const Conversation& conversation, const PromptCache& cache) const {
  Budget budget(count_bytes(conversation));
  return render(conversation, cache, budget);
}

Result<Prompt> ChatModel::render(const Conversation& conversation, const PromptCache& cache,
                                 Budget& budget) const {
  if (conversation.messages.empty()) {
    return make_error(ErrorCode::invalid_input, "the conversation has no messages");
  }
  const Format& format = uses_tools(conversation) ? *tool_format_ : *format_;
  if (!conversation.tools.empty() && conversation.may_call_tools && !format.traits().calls) {
    return make_error(ErrorCode::invalid_input, "'tools' cannot be used: {}", kUnreadableCalls);
  }
  VARVE_ASSIGN(WrittenPrompt written, format.write(conversation, budget));
  const auto turns = std::span(written.turns).first(written.turns.size() - 1);

  Prompt prompt{.turns = cache.longest_start(turns),
                .syntax = written.syntax,
                .settings = {.thinking = conversation.thinking,
                             .effort = conversation.effort,
                             .keeps_reasoning = conversation.keeps_reasoning,
                             .variables = conversation.variables,
                             .ending = conversation.ending,
                             .unix_time_s = conversation.unix_time_s},
                .format = &format};
  for (TurnText& text : std::span(written.turns).subspan(prompt.turns.size())) {
    VARVE_ASSIGN(auto tokens, catch_failure([&] { return tokenize(text, tokenizer_, &budget); }));
    prompt.turns.push_back(
        std::make_shared<TokenizedTurn>(TokenizedTurn{std::move(text), std::move(tokens)}));
  }
  const std::optional<TokenId> pad = tokenizer_.added_token(kPicturePad);
  for (const auto& turn : prompt.turns) {
    if (pad) find_pictures(*turn, *pad, prompt);
    append(prompt.tokens, turn->tokens);
    prompt.boundaries.push_back(static_cast<int32_t>(prompt.tokens.size()));
  }
  prompt.opening = prompt.turns.back()->text;
  prompt.turns.pop_back();
  prompt.boundaries.pop_back();
  return prompt;
}

Transcript ChatModel::transcript(const Prompt& prompt, const OutputParser& answer) const {
  Transcript turns = prompt.turns;
  if (!answer.ended_cleanly() || prompt.settings.ending != PromptEnd::new_turn) return turns;
  // The answer as it will be written when a client sends it back.
  Conversation exchange = prompt.settings;
  exchange.messages = {{Role::user, "?"}, answer.message()};
  Budget budget(count_bytes(exchange));
  Result<WrittenPrompt> written = prompt.format->write(exchange, budget);
  if (!written.ok() || written->turns.size() < 2) return turns;
  TokenizedTurn turn{.text = std::move(written->turns.end()[-2])};
  if (!says_the_same(turn.text, prompt.opening, answer.message())) return turns;
  const std::vector<TurnText::Marker>& markers = turn.text.markers;
  if (markers.empty() || !std::ranges::binary_search(stop_tokens_, markers.back().token)) {
    return turns;
  }

  const int32_t start = prompt.boundaries.empty() ? 0 : prompt.boundaries.back();
  turn.tokens.assign(prompt.tokens.begin() + start, prompt.tokens.end());
  append(turn.tokens, answer.tokens());
  turn.tokens.push_back(markers.back().token);
  tokenizer_.encode(std::string_view(turn.text.text).substr(markers.back().offset), turn.tokens);
  turns.push_back(std::make_shared<TokenizedTurn>(std::move(turn)));
  return turns;
}

OutputParser ChatModel::parser(const Conversation& conversation, AnswerSyntax syntax,
                               std::vector<std::string> stop_strings) const {
  AnswerReader reader(syntax,
                      conversation.may_call_tools ? conversation.tools : std::vector<Tool>());
  if (conversation.withholds_tools) reader.take_declared_calls_only();
  if (conversation.ending == PromptEnd::continued)
    reader.continue_after(conversation.messages.back().text);
  return {tokenizer_.vocabulary(), std::move(reader), std::move(stop_strings)};
}

wire::Sampling ChatModel::default_sampling(const Conversation& conversation,
                                           AnswerSyntax syntax) const {
  const Reasoning reasoning = syntax.reasoning;
  const bool reasons = reasoning == Reasoning::open ||
                       (reasoning == Reasoning::optional && conversation.thinking != false);
  return file_sampling_.over(advised_sampling(format_name(), reasons));
}

AnswerSyntax ChatModel::usual_syntax(std::optional<bool> thinking) const {
  Budget budget;
  const Result<WrittenPrompt> written =
      tool_format_->write({.messages = {{Role::user, "?"}}, .thinking = thinking}, budget);
  return written.ok() ? written->syntax : AnswerSyntax();
}

wire::ReasoningLimit ChatModel::reasoning_limit(AnswerSyntax syntax, int32_t tokens) const {
  const Reasoning reasoning = syntax.reasoning;
  if (reasoning == Reasoning::none) return {};
  return {.tokens = tokens,
          .opening = std::string(reasoning == Reasoning::open ? "" : kThinkOpen),
          .closing = std::string(kThinkClose),
          .forced_ending = tokenize_markup(fmt::format("\n{}", kThinkClose), tokenizer_)};
}

bool ChatModel::can_write_pictures() const {
  const Result<Prompt> prompt = render({.messages = {{.pictures = {{.tokens = 1}}}}});
  return prompt.ok() && prompt->pictures.size() == 1;
}

std::string_view ChatModel::format_name() const { return format_->family(); }

}  // namespace varve::chat
