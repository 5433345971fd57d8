#pragma once

#include <functional>

#include "server/api/dialect.h"
#include "server/api/service.h"

namespace varve::api {

// Turns an answer's tokens into events, and joins those up into the Answer.
class AnswerBuilder {
 public:
  using Sink = std::function<void(const AnswerEvent&)>;

  // `start` has what is particular to this one of the request's answers.
  AnswerBuilder(Service& service, const GenerationRequest& request, chat::AnswerSyntax syntax,
                Answer start);

  void feed(const wire::Token& token, Duration since_first_token, const Sink& sink);
  // The request's line limits have ended the answer, which takes no more tokens.
  bool was_cut() const { return lines_.has_ended(); }
  const Answer& finish(const supervisor::JobFigures& figures);
  const Answer& answer() const { return answer_; }
  const chat::OutputParser& parser() const { return *parser_; }
  // After finish(). The parser has a copy of the tools.
  void drop_parser() { parser_.reset(); }

 private:
  AnswerEvent add(chat::ReasoningDelta delta);
  AnswerEvent add(chat::TextDelta delta);
  AnswerEvent add(chat::ToolCall call);
  AnswerEvent add_score(const wire::Token& token);

  const gguf::Vocabulary& vocabulary_;
  std::optional<chat::OutputParser> parser_;
  LineWatch lines_;
  bool scored_;
  bool parallel_calls_;
  bool must_call_;
  Answer answer_;
};

}  // namespace varve::api
