#include "server/api/answer_builder.h"

namespace varve::api {

AnswerBuilder::AnswerBuilder(Service& service, const GenerationRequest& request,
                             chat::AnswerSyntax syntax, Answer start)
    : vocabulary_(service.model.tokenizer().vocabulary()),
      parser_(service.model.parser(request.conversation, syntax, request.stop_strings)),
      lines_(request.line_limits),
      scored_(request.logprobs.has_value()),
      parallel_calls_(request.tool_choice.parallel),
      must_call_(request.tool_choice.forced),
      answer_(std::move(start)) {
  answer_.model = service.options.server.model_name;
  answer_.context = service.options.engine.max_context;
  answer_.created_unix_s = service.runtime.unix_time_ms() / 1000;
}

void AnswerBuilder::feed(const wire::Token& token, Duration since_first_token, const Sink& sink) {
  answer_.tokens.push_back(token.token);
  if (scored_ && token.finish != wire::Finish::stop_token) sink(add_score(token));
  std::vector<chat::OutputEvent> events = parser_->feed(token);
  answer_.reasoning_tokens = parser_->reasoning_tokens();
  for (chat::OutputEvent& event : events) {
    if (auto* delta = std::get_if<chat::TextDelta>(&event)) {
      delta->text.resize(lines_.pass(delta->text, since_first_token).size());
      if (delta->text.empty()) continue;
    }
    const bool is_call = std::holds_alternative<chat::ToolCall>(event);
    if (is_call && !parallel_calls_ && !answer_.tool_calls.empty()) continue;
    sink(std::visit([&](auto& parsed) { return add(std::move(parsed)); }, event));
  }
}

const Answer& AnswerBuilder::finish(const supervisor::JobFigures& figures) {
  answer_.figures = figures;
  // The engine lets a turn end in its reasoning after a call, which may turn out to make no sense.
  // A forced call may break a part of a strict schema that no grammar can keep to.
  if (figures.finish == wire::Finish::length || parser_->lacks_answer() ||
      (must_call_ && answer_.tool_calls.empty())) {
    answer_.stop_reason = StopReason::length;
  } else if (!answer_.tool_calls.empty()) {
    answer_.stop_reason = StopReason::tool_calls;
  } else if (const std::string* stop = parser_->stop_string()) {
    answer_.stop_reason = StopReason::stop_string;
    answer_.stop_string = *stop;
  }
  return answer_;
}

AnswerEvent AnswerBuilder::add(chat::ReasoningDelta delta) {
  answer_.reasoning += delta.text;
  return delta;
}

AnswerEvent AnswerBuilder::add(chat::TextDelta delta) {
  answer_.text += delta.text;
  return delta;
}

AnswerEvent AnswerBuilder::add(chat::ToolCall call) {
  call.id = fmt::format("call_{}{}", answer_.id, answer_.tool_calls.size());
  if (answer_.index > 0) call.id += fmt::format("_{}", answer_.index);
  return answer_.tool_calls.emplace_back(std::move(call));
}

AnswerEvent AnswerBuilder::add_score(const wire::Token& token) {
  ScoredToken scored{{vocabulary_.bytes[token.token], token.logprob, token.token}};
  for (const wire::Alternative& other : token.alternatives) {
    scored.alternatives.push_back({vocabulary_.bytes[other.token], other.logprob, other.token});
  }
  return answer_.scores.emplace_back(std::move(scored));
}

}  // namespace varve::api
