#include "engine/protocol/reasoning_splitter.h"

#include <algorithm>
#include <utility>

namespace varve::wire {
namespace {

// While a marker is in doubt, what follows it is not streamed and uses up the reasoning's budget.
constexpr size_t kLongestQuoteAfterMarker = 1024;

}  // namespace

ReasoningSplitter::ReasoningSplitter(std::string opening, std::string closing, bool may_call)
    : opening_(std::move(opening)),
      closing_(std::move(closing)),
      may_call_(may_call),
      stage_(closing_.empty()   ? Stage::answer
             : opening_.empty() ? Stage::reasoning
                                : Stage::start),
      has_reasoned_(in_reasoning()) {}

ReasoningSplitter::Parts ReasoningSplitter::feed(std::string_view bytes) {
  Parts parts;
  for (const char byte : bytes) {
    if (stage_ == Stage::start) {
      feed_start(byte, parts);
    } else if (stage_ == Stage::reasoning) {
      feed_reasoning(byte, parts);
    } else {
      feed_answer(byte, parts);
    }
  }
  return parts;
}

ReasoningSplitter::Parts ReasoningSplitter::expect_closing() {
  Parts parts;
  if (!in_reasoning()) return parts;
  release(held_.size(), parts);
  before_held_ = '\n';
  markup_ = {};
  return parts;
}

ReasoningSplitter::Parts ReasoningSplitter::finish(bool by_model) {
  Parts parts;
  if (doubt_ == Doubt::code && markup_.code.finish() == CodeWatch::Event::closed)
    doubt_ = Doubt::none;
  if (doubt_ != Doubt::none && (by_model || holds_likely_marker())) accept_marker(parts);
  (in_reasoning() ? parts.reasoning : parts.answer) += std::exchange(held_, "");
  return parts;
}

void ReasoningSplitter::feed_start(char byte, Parts& parts) {
  const bool is_blank = held_.empty() || is_space(held_.back());
  held_ += byte;
  if (is_blank && is_space(byte)) return;
  const std::string_view word = std::string_view(held_).substr(held_.find_first_not_of(kSpace));
  if (word == opening_) {
    held_.clear();
    stage_ = Stage::reasoning;
    has_reasoned_ = true;
  } else if (!opening_.starts_with(word)) {
    stage_ = Stage::answer;
    for (const char held : std::exchange(held_, "")) feed_answer(held, parts);
  }
}

void ReasoningSplitter::feed_answer(char byte, Parts& parts) {
  if (!is_space(byte)) stage_ = Stage::answer;
  (stage_ == Stage::gap ? parts.gap : parts.answer) += byte;
  // A real call may follow a fence that is never closed.
  if (!in_call()) markup_.code.feed(byte);
  if (may_call_) markup_.calls.feed(byte);
}

void ReasoningSplitter::feed_reasoning(char byte, Parts& parts) {
  held_ += byte;
  if (doubt_ == Doubt::mention && held_.size() == closing_.size() + 1) {
    // The format ends the line after its marker. A quotation ends with the mark that began it.
    if (byte == '\n') return accept_marker(parts);
    if (byte == before_held_ && !is_space(byte)) doubt_ = Doubt::none;
  }
  follow_quotes(byte, parts);
  if (!in_reasoning()) return;
  if (held_.size() > kLongestQuoteAfterMarker && holds_likely_marker()) return accept_marker(parts);
  if (held_.ends_with(closing_)) return found_marker(parts);
  if (doubt_ != Doubt::none) return;
  size_t partial = std::min(held_.size(), closing_.size());
  while (!held_.ends_with(std::string_view(closing_).substr(0, partial))) --partial;
  release(held_.size() - partial, parts);
}

void ReasoningSplitter::follow_quotes(char byte, Parts& parts) {
  const auto [code, call] = markup_.feed(byte, may_call_);
  if ((doubt_ == Doubt::code && code == CodeWatch::Event::closed) ||
      (doubt_ == Doubt::call && call == CallWatch::Event::closed)) {
    doubt_ = Doubt::none;
  } else if ((doubt_ == Doubt::code && code == CodeWatch::Event::unclosed) ||
             (doubt_ == Doubt::call && call == CallWatch::Event::opened)) {
    accept_marker(parts);
  }
}

bool ReasoningSplitter::holds_likely_marker() const {
  return doubt_ == Doubt::code && before_held_ == '\n' && held_[closing_.size()] == '\n';
}

// The held bytes end with the marker.
void ReasoningSplitter::found_marker(Parts& parts) {
  const bool is_quoted = in_call() || markup_.in_code();
  // Of two in the same quote, the first is the likelier if it ends its line.
  if (is_quoted && doubt_ != Doubt::none && held_[closing_.size()] == '\n') return;
  release(held_.size() - closing_.size(), parts);
  if (is_quoted) {
    doubt_ = in_call() ? Doubt::call : Doubt::code;
  } else if (std::string_view(" \"'(").find(before_held_) != std::string_view::npos) {
    doubt_ = Doubt::mention;
  } else {
    accept_marker(parts);
  }
}

// The held bytes start with the marker.
void ReasoningSplitter::accept_marker(Parts& parts) {
  stage_ = Stage::gap;
  doubt_ = Doubt::none;
  markup_ = {};
  for (const char byte : std::exchange(held_, "").substr(closing_.size())) feed_answer(byte, parts);
}

void ReasoningSplitter::release(size_t bytes, Parts& parts) {
  doubt_ = Doubt::none;
  if (bytes == 0) return;
  before_held_ = held_[bytes - 1];
  parts.reasoning.append(held_, 0, bytes);
  held_.erase(0, bytes);
}

}  // namespace varve::wire
