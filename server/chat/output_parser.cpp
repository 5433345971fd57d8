#include "server/chat/output_parser.h"

#include <utility>

namespace varve::chat {

OutputParser::OutputParser(const gguf::Vocabulary& vocabulary, AnswerReader reader,
                           std::vector<std::string> stop_strings)
    : vocabulary_(&vocabulary), stops_(std::move(stop_strings)), reader_(std::move(reader)) {}

std::vector<OutputEvent> OutputParser::feed(wire::TokenId token, wire::Finish finish) {
  if (finish != wire::Finish::stop_token) {
    tokens_.push_back(token);
    const bool was_reasoning = reader_.in_reasoning();
    // A model may have more rows of logits than its vocabulary has tokens.
    if (token >= 0 && token < std::ssize(vocabulary_->bytes)) {
      reader_.feed(utf8_.feed(stops_.feed(vocabulary_->answer_bytes(token))));
    }
    if (was_reasoning || reader_.in_reasoning()) ++reasoning_tokens_;
  }
  if (finish != wire::Finish::none) {
    reader_.feed(utf8_.feed(stops_.flush()));
    reader_.feed(utf8_.flush());
    ended_cleanly_ = reader_.in_text() && stops_.matched() == nullptr;
    reader_.finish(finish == wire::Finish::stop_token);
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
