#include "server/chat/answer_reader.h"

#include <algorithm>
#include <utility>

#include "server/chat/tool_schemas.h"

namespace varve::chat {

AnswerReader::AnswerReader(AnswerSyntax syntax, std::vector<Tool> tools)
    : tools_(std::make_shared<ToolSchemas>(std::move(tools))),
      splitter_(std::string(syntax.reasoning == Reasoning::optional ? kThinkOpen : ""),
                std::string(syntax.reasoning == Reasoning::none ? "" : kThinkClose),
                !tools_->empty()),
      reasoning_{{}, {syntax.calls, tools_, true}},
      answer_{{}, {syntax.calls, tools_, false}} {}

void AnswerReader::stop_at(std::vector<std::string> stop_strings) {
  stops_ = wire::StopStrings(std::move(stop_strings), !tools_->empty());
}

void AnswerReader::take_declared_calls_only() {
  reasoning_.calls.take_declared_calls_only();
  answer_.calls.take_declared_calls_only();
}

void AnswerReader::feed(std::string_view bytes) { read(splitter_.feed(bytes)); }

void AnswerReader::expect_end_of_reasoning() { read(splitter_.expect_closing()); }

std::vector<OutputEvent> AnswerReader::take_events() { return std::exchange(events_, {}); }

void AnswerReader::read(const wire::ReasoningSplitter::Parts& parts) {
  if (!parts.reasoning.empty()) {
    emit<ReasoningDelta>(reasoning_.calls.feed(reasoning_.utf8.feed(parts.reasoning)));
  }
  if (parts.answer.empty()) return;
  // Models muse about calls. One at the end of the reasoning counts if the turn has nothing else.
  if (!std::exchange(has_answer_, true)) end_reasoning(Ending::by_limit);
  read_answer(stops_.feed(parts.answer));
}

void AnswerReader::read_answer(std::string_view bytes) {
  emit<TextDelta>(answer_.calls.feed(answer_.utf8.feed(bytes)));
}

void AnswerReader::end_reasoning(Ending ending) {
  emit<ReasoningDelta>(reasoning_.calls.feed(reasoning_.utf8.flush()));
  emit<ReasoningDelta>(reasoning_.calls.finish(ending));
  held_space_.clear();
  dropping_space_ = false;
}

void AnswerReader::finish(bool by_model) {
  read(splitter_.finish(by_model));
  const Ending ending = stop_string() != nullptr ? Ending::by_stop_string
                        : by_model               ? Ending::by_model
                                                 : Ending::by_limit;
  if (!has_answer_) return end_reasoning(ending);
  read_answer(stops_.flush());
  emit<TextDelta>(answer_.calls.feed(answer_.utf8.flush()));
  emit<TextDelta>(answer_.calls.finish(ending));
  if (!after_call_ && !held_space_.empty()) events_.emplace_back(TextDelta{held_space_});
}

template <class Delta>
void AnswerReader::emit(const std::vector<CallFinder::Piece>& pieces) {
  for (const CallFinder::Piece& piece : pieces) {
    if (const auto* text = std::get_if<std::string>(&piece)) {
      emit_text<Delta>(*text);
      continue;
    }
    events_.emplace_back(std::get<ToolCall>(piece));
    held_space_.clear();
    dropping_space_ = !wrote_text_;
    after_call_ = true;
  }
}

template <class Delta>
void AnswerReader::emit_text(std::string_view text) {
  constexpr bool kIsText = std::is_same_v<Delta, TextDelta>;
  if (dropping_space_) {
    text.remove_prefix(std::min(text.find_first_not_of(wire::kSpace), text.size()));
  }
  const bool marker_may_follow = !kIsText || !tools_->empty();
  const size_t end = marker_may_follow ? text.find_last_not_of(wire::kSpace) + 1 : text.size();
  if (end > 0) {
    events_.emplace_back(Delta{std::exchange(held_space_, "").append(text.substr(0, end))});
    dropping_space_ = false;
    after_call_ = false;
    wrote_text_ = kIsText;
  }
  held_space_ += text.substr(end);
}

}  // namespace varve::chat
