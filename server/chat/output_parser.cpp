#include "server/chat/output_parser.h"

#include <utility>

namespace varve::chat {

OutputParser::OutputParser(const gguf::Vocabulary& vocabulary, AnswerReader reader,
                           std::vector<std::string> stop_strings)
    : vocabulary_(&vocabulary), reader_(std::move(reader)) {
  reader_.stop_at(std::move(stop_strings));
}

std::vector<OutputEvent> OutputParser::feed(const wire::Token& token) {
  if (token.ends_reasoning) reader_.expect_end_of_reasoning();
  if (token.finish != wire::Finish::stop_token) {
    tokens_.push_back(token.token);
    const bool was_reasoning = reader_.in_reasoning();
    // A model may have more rows of logits than its vocabulary has tokens.
    if (token.token >= 0 && token.token < std::ssize(vocabulary_->bytes)) {
      reader_.feed(vocabulary_->answer_bytes(token.token, reader_.is_quoting()));
    }
    if (was_reasoning || reader_.in_reasoning()) ++reasoning_tokens_;
  }
  if (token.finish != wire::Finish::none) {
    const bool was_open = reader_.in_reasoning() || reader_.in_call();
    reader_.finish(token.finish == wire::Finish::stop_token);
    ended_cleanly_ = !was_open && stop_string() == nullptr;
  }
  std::vector<OutputEvent> events = reader_.take_events();
  for (const OutputEvent& event : events) record(event);
  return events;
}

void OutputParser::record(const OutputEvent& event) {
  if (const auto* reasoning = std::get_if<ReasoningDelta>(&event)) {
    message_.reasoning += reasoning->text;
  } else if (const auto* text = std::get_if<TextDelta>(&event)) {
    message_.text += text->text;
  } else {
    message_.tool_calls.push_back(std::get<ToolCall>(event));
  }
}

}  // namespace varve::chat
