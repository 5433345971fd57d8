#include "engine/generate/guide.h"

#include <algorithm>

namespace varve {
namespace {

constexpr int32_t kLeastRepeats = 8;
constexpr int32_t kLongestStretch = 256;

}  // namespace

RepeatWatch::RepeatWatch(int32_t limit)
    : limit_(limit),
      recent_(std::clamp(limit / kLeastRepeats, 0, kLongestStretch), -1),
      runs_(recent_.size()) {}

bool RepeatWatch::observe(wire::TokenId token) {
  if (recent_.empty()) return false;
  bool repeats = false;
  for (int32_t i = 0; i < std::ssize(recent_); ++i) {
    runs_[i] = recent_[i] == token ? runs_[i] + 1 : 0;
    repeats |= runs_[i] + i + 1 >= limit_;
  }
  std::shift_right(recent_.begin(), recent_.end(), 1);
  recent_[0] = token;
  return repeats;
}

Guide::Guide(const wire::Submit& request, grammar::TokenTrie& trie)
    : vocabulary_(&trie.vocabulary()),
      stop_tokens_(request.stop_tokens),
      stop_strings_(request.stop_strings, request.may_call),
      limit_(request.reasoning),
      splitter_(limit_.opening, limit_.closing, request.may_call),
      repeat_limit_(request.repeat_stop_tokens),
      repeats_(repeat_limit_) {
  if (request.grammar.edges.empty()) return;
  matcher_ = std::make_shared<grammar::Matcher>(request.grammar, trie);
  position_ = matcher_->start();
  if (!request.stop_strings.empty()) kept_position_ = position_;
}

bool Guide::forces_ending() const {
  return splitter_.in_reasoning() && limit_.tokens <= 0 && forced_ < limit_.forced_ending.size();
}

bool Guide::is_stop(wire::TokenId token) const {
  return std::ranges::count(stop_tokens_, token) > 0;
}

std::string_view Guide::bytes_of(wire::TokenId token) const {
  return vocabulary_->answer_bytes(token, splitter_.is_quoting());
}

std::optional<grammar::TokenMask> Guide::mask() const {
  if (forces_ending()) {
    grammar::TokenMask mask = grammar::empty_mask(*vocabulary_);
    grammar::allow(mask, limit_.forced_ending[forced_]);
    return mask;
  }
  // A model whose reasoning was ended for it has to answer, or its turn would look finished.
  const bool must_answer = forced_ > 0 && splitter_.awaits_answer();
  if ((!matcher_ && !must_answer) || splitter_.in_reasoning()) return std::nullopt;
  grammar::TokenMask mask =
      matcher_ ? matcher_->allowed_tokens(position_) : grammar::full_mask(*vocabulary_);
  for (const wire::TokenId stop : stop_tokens_) grammar::forbid(mask, stop);
  // A vocabulary that lacks a byte can leave no way on. The next token then ends it as `length`.
  const bool stuck = std::ranges::all_of(mask, [](uint32_t word) { return word == 0; });
  if (stuck && stop_tokens_.empty()) return std::nullopt;
  if (stuck || (!must_answer && position_.may_end())) {
    for (const wire::TokenId stop : stop_tokens_) grammar::allow(mask, stop);
  }
  return mask;
}

// `parts` are the first to come after the reasoning.
Guide::Position Guide::position_after(const wire::ReasoningSplitter::Parts& parts) const {
  return matcher_->advance(matcher_->start(), limit_.opening + parts.gap + parts.answer);
}

bool Guide::spoils_answer(wire::TokenId token) const {
  if (!splitter_.in_reasoning() || limit_.forced_ending.empty() || forces_ending()) return false;
  if (!is_stop(token) && !matcher_) return false;
  wire::ReasoningSplitter ahead = splitter_;
  if (!is_stop(token)) {
    const auto parts = ahead.feed(bytes_of(token));
    return !ahead.in_reasoning() && position_after(parts).is_dead();
  }
  const auto parts = ahead.finish(true);
  // A model may forget to end its reasoning before a call. The server hands that call out.
  if (ahead.in_reasoning() && !splitter_.ends_with_call()) return true;
  return matcher_ && !position_after(parts).may_end();
}

wire::TokenId Guide::end_reasoning() {
  limit_.tokens = 0;
  return limit_.forced_ending.at(0);
}

// Follows the grammar up to the stop string too, since that is where the client's text ends.
bool Guide::reaches_stop_string(std::string_view answer) {
  const std::string kept = stop_strings_.feed(answer);
  if (kept_position_) kept_position_ = matcher_->advance(*std::move(kept_position_), kept);
  return stop_strings_.matched() != nullptr;
}

wire::Finish Guide::observe(wire::TokenId token) {
  using wire::Finish;
  if (begins_forced_ending()) splitter_.expect_closing();
  if (forces_ending()) ++forced_;
  --limit_.tokens;
  const bool was_reasoning = splitter_.in_reasoning();
  const bool ends = is_stop(token);
  const std::string_view bytes = ends ? "" : bytes_of(token);
  const bool was_undivided = was_reasoning || splitter_.may_yet_open();
  const auto parts = ends ? splitter_.finish(true) : splitter_.feed(bytes);

  const bool repeats = repeats_.observe(token) && !splitter_.in_call();
  if (splitter_.in_reasoning()) {
    // Reasoning that goes round in circles is ended, so that an answer can still follow.
    if (repeats) {
      limit_.tokens = 0;
      repeats_ = RepeatWatch(repeat_limit_);
    }
    return ends ? Finish::stop_token : Finish::none;
  }
  if (matcher_) {
    const bool follows_reasoning = was_undivided && splitter_.has_reasoned();
    position_ =
        follows_reasoning ? position_after(parts) : matcher_->advance(std::move(position_), bytes);
    if (kept_position_) {
      kept_position_ = follows_reasoning ? position_after({.gap = parts.gap})
                                         : matcher_->advance(*std::move(kept_position_), parts.gap);
    }
  }
  // A constrained answer fits, or ends as `length`.
  if (reaches_stop_string(parts.answer)) {
    if (kept_position_ && !kept_position_->may_end()) return Finish::length;
    return ends ? Finish::stop_token : Finish::stop_string;
  }
  if (matcher_ && (ends ? !position_.may_end() : position_.is_dead())) return Finish::length;
  return ends ? Finish::stop_token : repeats ? Finish::length : Finish::none;
}

}  // namespace varve
