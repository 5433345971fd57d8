#include "server/chat/raw_prompt.h"

#include <algorithm>

namespace varve::chat {
namespace {

// Of an editor's text around the cursor, a prompt keeps this many tokens, as llama.cpp does at its
// default batch size. Three quarters of them are for the prefix.
constexpr int64_t kGapWindow = 2048;
constexpr int64_t kRoomForFilling = 256;

// The token that the file names under one of `keys`, or else the first of `spellings` that it has.
std::optional<TokenId> find_marker(const gguf::Metadata& metadata, const Tokenizer& tokenizer,
                                   std::initializer_list<std::string_view> keys,
                                   std::initializer_list<std::string_view> spellings) {
  for (const std::string_view key : keys) {
    const Result<int64_t> token = metadata.integer(fmt::format("tokenizer.ggml.{}_token_id", key));
    if (token.ok() && *token >= 0 && *token < std::ssize(tokenizer.vocabulary().bytes)) {
      return static_cast<TokenId>(*token);
    }
  }
  for (const std::string_view spelling : spellings) {
    if (const std::optional<TokenId> token = tokenizer.added_token(spelling)) return token;
  }
  return std::nullopt;
}

// Both return whether they have dropped any.
bool keep_first(std::vector<TokenId>& tokens, int64_t count) {
  const int64_t dropped = std::ssize(tokens) - std::clamp<int64_t>(count, 0, std::ssize(tokens));
  tokens.erase(tokens.end() - dropped, tokens.end());
  return dropped > 0;
}

bool keep_last(std::vector<TokenId>& tokens, int64_t count) {
  const int64_t dropped = std::ssize(tokens) - std::clamp<int64_t>(count, 0, std::ssize(tokens));
  tokens.erase(tokens.begin(), tokens.begin() + dropped);
  return dropped > 0;
}

// The parts of a prompt for a gap, in their order, without the markers.
struct GapParts {
  std::vector<TokenId> files;
  std::vector<TokenId> prefix;
  std::vector<TokenId> line_start;
  std::vector<TokenId> suffix;

  // Returns whether anything had to go.
  bool cut_to_fit(int64_t context) {
    constexpr int64_t kMarkers = 4;  // with the BOS token
    const int64_t room = context - std::min(kRoomForFilling, context / 4) - kMarkers;
    const int64_t window = std::min(kGapWindow, room);
    bool was_cut = keep_last(prefix, 3 * (window / 4));
    was_cut |= keep_first(suffix, window / 4 - 2 - std::ssize(line_start));
    const auto near_cursor = std::ssize(prefix) + std::ssize(line_start) + std::ssize(suffix);
    // To a length that typing does not change, or each key would make the cached files useless.
    if (std::ssize(files) + near_cursor > room) was_cut |= keep_last(files, room - window);
    return was_cut;
  }
};

}  // namespace

RawFormat::RawFormat(const gguf::Metadata& metadata, const Tokenizer& tokenizer,
                     std::optional<TokenId> bos, std::vector<TokenId> chat_stops)
    : tokenizer_(&tokenizer),
      bos_(bos),
      prefix_(find_marker(metadata, tokenizer, {"fim_pre", "prefix"},
                          {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<｜fim▁begin｜>"})),
      suffix_(find_marker(metadata, tokenizer, {"fim_suf", "suffix"},
                          {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<｜fim▁hole｜>"})),
      middle_(find_marker(metadata, tokenizer, {"fim_mid", "middle"},
                          {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<｜fim▁end｜>"})),
      repository_(find_marker(metadata, tokenizer, {"fim_rep"},
                              {"<|repo_name|>", "<|fim_repo|>", "<reponame>", "<fim-repo>"})),
      file_(find_marker(metadata, tokenizer, {"fim_sep"}, {"<|file_sep|>"})),
      stops_(std::move(chat_stops)) {
  const std::optional<TokenId> pad =
      find_marker(metadata, tokenizer, {"fim_pad"}, {"<|fim_pad|>", "<fim_pad>", "<fim-pad>"});
  for (const std::optional<TokenId>& token : {pad, repository_, file_}) {
    if (token && std::ranges::count(stops_, *token) == 0) stops_.push_back(*token);
  }
}

std::optional<std::array<TokenId, 3>> RawFormat::gap_markers() const {
  if (!prefix_ || !suffix_ || !middle_) return std::nullopt;
  return std::array{*prefix_, *suffix_, *middle_};
}

// Older converters left some markers user-defined.
bool RawFormat::is_control(TokenId token) const {
  return tokenizer_->vocabulary().kinds[token] == gguf::TokenKind::control || token == prefix_ ||
         token == suffix_ || token == middle_ || std::ranges::count(stops_, token) > 0;
}

void RawFormat::encode(std::string_view text, Controls controls, std::vector<TokenId>& tokens,
                       Budget* budget) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const std::optional<TokenId> token = tokenizer_->leading_added_token(text.substr(at));
    if (!token || (controls == Controls::stay_text && is_control(*token))) {
      ++at;
      continue;
    }
    tokenizer_->encode(text.substr(done, at - done), tokens, budget);
    tokens.push_back(*token);
    done = at += tokenizer_->vocabulary().bytes[*token].size();
  }
  tokenizer_->encode(text.substr(done), tokens, budget);
}

Result<std::vector<TokenId>> RawFormat::tokenize(const RawText& text, Controls controls,
                                                 Budget* budget) const {
  const size_t vocabulary = tokenizer_->vocabulary().bytes.size();
  std::vector<TokenId> tokens;
  for (const auto& piece : text) {
    if (const auto* words = std::get_if<std::string>(&piece)) {
      encode(*words, controls, tokens, budget);
    } else if (const TokenId token = std::get<TokenId>(piece);
               static_cast<size_t>(token) < vocabulary) {
      tokens.push_back(token);
    } else {
      return make_error(ErrorCode::invalid_input,
                        "the request names token {}, but the vocabulary has {} tokens", token,
                        vocabulary);
    }
  }
  return tokens;
}

// The names and the separator are llama.cpp's, so that both servers give a model the same prompt.
std::vector<TokenId> RawFormat::write_files(std::span<const ProjectFile> files,
                                            Budget* budget) const {
  std::vector<TokenId> tokens;
  const auto add = [&](std::optional<TokenId> marker, std::string_view text) {
    if (marker) tokens.push_back(*marker);
    encode(text, Controls::stay_text, tokens, budget);
  };
  if (repository_) add(repository_, "myproject\n");
  for (const ProjectFile& file : files) {
    add(file_, file_ ? file.name + "\n" : "\n\n--- snippet ---\n\n");
    add({}, file.text);
  }
  if (file_) add(file_, "filename\n");
  return tokens;
}

Result<RawTokens> RawFormat::write_gap(const RawPrompt& prompt, int64_t context,
                                       Budget* budget) const {
  if (!gap_markers()) {
    return make_error(ErrorCode::invalid_input,
                      "'{}' cannot be used: the model has no tokens for filling in a gap, such as "
                      "<|fim_prefix|>",
                      prompt.editor ? "input_suffix" : "suffix");
  }
  GapParts parts;
  RawTokens written;
  VARVE_ASSIGN(parts.prefix, tokenize(prompt.text, Controls::stay_text, budget));
  VARVE_ASSIGN(parts.suffix, tokenize(*prompt.suffix, Controls::stay_text, budget));
  if (prompt.editor) {
    parts.files = write_files(prompt.editor->files, budget);
    encode(prompt.editor->line_start, Controls::stay_text, parts.line_start, budget);
    written.was_cut = parts.cut_to_fit(context);
  }
  std::vector<TokenId>& tokens = written.tokens = std::move(parts.files);
  const auto add = [&](const std::vector<TokenId>& more) {
    tokens.insert(tokens.end(), more.begin(), more.end());
  };
  const auto mark = [&] { written.boundaries.push_back(static_cast<int32_t>(tokens.size())); };
  if (bos_ && prompt.adds_bos) add({*bos_});
  add({*prefix_});
  if (prompt.editor && !prompt.editor->files.empty()) mark();
  add(parts.prefix);
  if (!parts.line_start.empty()) mark();
  add(parts.line_start);
  add({*suffix_});
  add(parts.suffix);
  add({*middle_});
  return written;
}

Result<RawTokens> RawFormat::write(const RawPrompt& prompt, int64_t context, Budget* budget) const {
  if (prompt.suffix) return write_gap(prompt, context, budget);
  VARVE_ASSIGN(std::vector<TokenId> tokens, tokenize(prompt.text, Controls::become_tokens, budget));
  if (prompt.adds_bos) add_bos(prompt.text, tokens);
  if (tokens.empty()) return Error{ErrorCode::invalid_input, "'prompt' is empty"};
  return RawTokens{std::move(tokens)};
}

void RawFormat::add_bos(const RawText& text, std::vector<TokenId>& tokens) const {
  if (!bos_ || (!text.empty() && std::holds_alternative<TokenId>(text.front()))) return;
  if (tokens.empty() || tokens.front() != bos_) tokens.insert(tokens.begin(), *bos_);
}

size_t count_bytes(const RawText& text) {
  size_t bytes = 0;
  for (const auto& piece : text) {
    if (const auto* words = std::get_if<std::string>(&piece)) bytes += words->size();
  }
  return bytes;
}

size_t count_bytes(const RawPrompt& prompt) {
  size_t bytes = count_bytes(prompt.text) + (prompt.suffix ? count_bytes(*prompt.suffix) : 0);
  if (!prompt.editor) return bytes;
  for (const ProjectFile& file : prompt.editor->files) bytes += file.name.size() + file.text.size();
  return bytes + prompt.editor->line_start.size();
}

std::string spell(const RawText& text, const gguf::Vocabulary& vocabulary) {
  std::string spelled;
  for (const auto& piece : text) {
    const auto* token = std::get_if<TokenId>(&piece);
    spelled += token != nullptr ? vocabulary.bytes[*token] : std::get<std::string>(piece);
  }
  return spelled;
}

std::string spell(const TurnText& turn, const gguf::Vocabulary& vocabulary) {
  std::string spelled;
  size_t done = 0;
  for (const auto& [offset, token] : turn.markers) {
    spelled.append(turn.text, done, offset - done).append(vocabulary.bytes[token]);
    done = offset;
  }
  return spelled.append(turn.text, done);
}

std::string spell(std::span<const TokenId> tokens, const gguf::Vocabulary& vocabulary) {
  std::string text;
  for (const TokenId token : tokens) text += vocabulary.bytes[token];
  return text;
}

}  // namespace varve::chat
