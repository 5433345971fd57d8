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
      limit_(request.reasoning),
      reasoning_(limit_.closing.empty()   ? Reasoning::over
                 : limit_.opening.empty() ? Reasoning::going_on
                                          : Reasoning::not_yet),
      closing_({limit_.closing}),
      repeat_limit_(request.repeat_stop_tokens),
      repeats_(repeat_limit_) {
  if (request.grammar.edges.empty()) return;
  matcher_ = std::make_shared<grammar::Matcher>(request.grammar, trie);
  position_ = matcher_->start();
}

bool Guide::forces_ending() const {
  return reasoning_ == Reasoning::going_on && limit_.tokens <= 0 && !limit_.forced_ending.empty();
}

std::optional<grammar::TokenMask> Guide::mask() const {
  if (forces_ending()) {
    grammar::TokenMask mask = grammar::empty_mask(*vocabulary_);
    grammar::allow(mask, limit_.forced_ending.front());
    return mask;
  }
  if (!matcher_) return std::nullopt;
  grammar::TokenMask mask = matcher_->allowed_tokens(position_);
  for (const wire::TokenId stop : stop_tokens_) grammar::forbid(mask, stop);
  // A vocabulary that lacks a byte can leave no way on.
  const bool stuck = std::ranges::all_of(mask, [](uint32_t word) { return word == 0; });
  if (stuck || grammar::Matcher::may_end(position_)) {
    for (const wire::TokenId stop : stop_tokens_) grammar::allow(mask, stop);
  }
  return mask;
}

void Guide::observe(wire::TokenId token) {
  const std::string_view bytes = vocabulary_->answer_bytes(token);
  if (matcher_) position_ = matcher_->advance(std::move(position_), bytes);
  const bool repeats = repeats_.observe(token);
  runs_away_ = repeats && reasoning_ != Reasoning::going_on;
  if (reasoning_ != Reasoning::over) observe_reasoning(bytes, repeats);
}

void Guide::observe_reasoning(std::string_view bytes, bool repeats) {
  if (forces_ending()) {
    limit_.forced_ending.erase(limit_.forced_ending.begin());
  }
  // Reasoning that goes round in circles is ended, so that an answer can still follow.
  limit_.tokens = repeats ? 0 : limit_.tokens - 1;
  if (repeats) repeats_ = RepeatWatch(repeat_limit_);

  for (; reasoning_ == Reasoning::not_yet && !bytes.empty(); bytes.remove_prefix(1)) {
    const char byte = bytes[0];
    if (limit_.opening[opened_bytes_] == byte) {
      if (++opened_bytes_ == limit_.opening.size()) reasoning_ = Reasoning::going_on;
    } else if (opened_bytes_ > 0 || std::string_view(" \t\r\n").find(byte) == std::string::npos) {
      reasoning_ = Reasoning::over;
    }
  }
  closing_.feed(bytes);
  if (closing_.matched() != nullptr) reasoning_ = Reasoning::over;
}

}  // namespace varve
