#include "engine/protocol/markup.h"

#include <utility>

namespace varve::wire {
namespace {

constexpr int64_t kShortestFence = 3;

}  // namespace

CodeWatch::Event CodeWatch::feed(char byte) {
  if (run_.length > 0 && byte == run_.letter) {
    ++run_.length;
    return Event::none;
  }
  const Event of_run = run_.length > 0 ? end_run() : Event::none;
  if (byte == '\n') {
    const Event of_line = end_line();
    return of_run != Event::none ? of_run : of_line;
  }
  if (byte == '`' || (byte == '~' && is_line_blank_)) {
    run_ = {byte, 1, is_line_blank_};
  } else if (!is_space(byte)) {
    candidate_has_info_ = true;
  } else if (candidate_has_info_ && !candidate_.starts_line && byte != '\r') {
    candidate_ = {};  // prose about backticks
  }
  is_line_blank_ = is_line_blank_ && is_space(byte);
  return of_run;
}

CodeWatch::Event CodeWatch::end_run() {
  const Run run = std::exchange(run_, {});
  const bool closes_span = run.letter == '`' && run.length == span_;
  candidate_ = run.length >= kShortestFence && !closes_span ? run : Run();
  candidate_has_info_ = false;
  if (closes_span) {
    span_ = 0;
    return Event::closed;
  }
  if (run.letter == '`' && !in_span() && !in_fence()) span_ = run.length;
  return Event::none;
}

CodeWatch::Event CodeWatch::end_line() {
  const Run run = std::exchange(candidate_, {});
  if (std::exchange(is_line_blank_, true)) has_open_span_ = false;
  if (!in_fence()) {
    fence_ = run;
    has_open_span_ = !in_fence() && (has_open_span_ || in_span());
    return std::exchange(span_, 0) > 0 ? Event::unclosed : Event::none;
  }
  if (run.letter != fence_.letter || run.length < fence_.length) return Event::none;
  if (candidate_has_info_ == run.starts_line) has_unsure_fence_ = true;
  if (candidate_has_info_) return run.starts_line ? Event::unclosed : Event::none;
  fence_ = {};
  return Event::closed;
}

void CallWatch::Brackets::feed(char byte) {
  if (std::exchange(is_escaped, false)) return;
  is_escaped = in_string && byte == '\\';
  if (byte == '"') in_string = !in_string;
  if (in_string) return;
  if (byte == '{' || byte == '[') ++depth;
  if (byte == '}' || byte == ']') --depth;
}

CallWatch::Event CallWatch::feed(char byte) {
  constexpr size_t kRemembered = 32;
  if (byte == '\n') in_line_ = 0;
  const bool was_in_brackets = brackets_.depth > 0;
  if (was_in_brackets) brackets_.feed(byte);
  if (is_space(byte)) return Event::none;
  has_just_closed_ = false;
  if (recent_.size() == 2 * kRemembered) recent_.erase(0, kRemembered);
  const bool opens_list = recent_.ends_with(kCallListOpen);
  const bool follows_tag = opens_list || recent_.ends_with(kCallOpen);
  recent_ += byte;
  ++in_line_;
  const auto line_is = [&](std::string_view text) {
    return in_line_ == text.size() && recent_.ends_with(text);
  };
  if (was_in_brackets) {
    is_open_ = brackets_.depth > 0;
    has_just_closed_ = !is_open_;
    return is_open_ ? Event::none : Event::closed;
  }
  awaits_body_ = line_is(kCallOpen);
  starts_bare_ = starts_bare_ || recent_ == kBareCallOpen;
  const bool has_tag = follows_tag && (byte == '<' || byte == '{' || byte == '[');
  const bool is_bare = starts_bare_ && (recent_.ends_with(R"(","parameters":)") ||
                                        recent_.ends_with(R"(","arguments":)"));
  if (has_tag || (!is_open_ && (is_bare || line_is(kFunctionOpen)))) {
    if (!is_open_ && (is_bare || (opens_list && byte != '<'))) brackets_ = {.depth = 1};
    is_open_ = true;
    is_tagged_ = has_tag;
    return Event::opened;
  }
  // A value may quote the closing tag, but hardly together with what stands before it.
  for (const std::string_view ending : {"</function></tool_call>", "</parameter></tool_call>",
                                        "}</tool_call>", "]</tool_call>", "</function>"}) {
    if (!is_open_ || !recent_.ends_with(ending) || (is_tagged_ && ending == kFunctionClose))
      continue;
    is_open_ = false;
    has_just_closed_ = true;
    return Event::closed;
  }
  return Event::none;
}

MarkupWatch::Events MarkupWatch::feed(char byte, bool may_call) {
  Events events;
  if (!calls.is_open()) events.code = code.feed(byte);
  if (may_call) events.call = calls.feed(byte);
  if (in_code()) calls.cancel();
  return events;
}

}  // namespace varve::wire
