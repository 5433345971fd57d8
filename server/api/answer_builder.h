#pragma once

#include <functional>

#include "server/api/dialect.h"
#include "server/api/service.h"

namespace varve::api {

// Turns a job's tokens into events, and joins those up into the Answer.
class AnswerBuilder {
 public:
  using Sink = std::function<void(const AnswerEvent&)>;

  AnswerBuilder(Service& service, const GenerationRequest& request, chat::AnswerSyntax syntax,
                const supervisor::JobFigures& figures);

  void feed(const wire::Token& token, const Sink& sink);
  const Answer& finish(const supervisor::JobFigures& figures);
  const Answer& answer() const { return answer_; }
  const chat::OutputParser& parser() const { return parser_; }

 private:
  AnswerEvent add(chat::ReasoningDelta delta);
  AnswerEvent add(chat::TextDelta delta);
  AnswerEvent add(chat::ToolCall call);
  AnswerEvent add_score(const wire::Token& token);

  const gguf::Vocabulary& vocabulary_;
  chat::OutputParser parser_;
  bool scored_;
  bool parallel_calls_;
  Answer answer_;
};

}  // namespace varve::api
