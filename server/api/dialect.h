#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "server/api/errors.h"
#include "server/api/json.h"
#include "server/api/request.h"
#include "server/chat/output_parser.h"
#include "server/supervisor/activity.h"

namespace varve::api {

struct TokenScore {
  std::string bytes;  // may be part of a character
  float logprob = 0;
  wire::TokenId token = 0;
};

// Only if the request asks for logprobs. It comes before the events that its token causes.
struct ScoredToken {
  TokenScore chosen;
  std::vector<TokenScore> alternatives;
};

// A ToolCall is whole, and has its id.
using AnswerEvent =
    std::variant<chat::ReasoningDelta, chat::TextDelta, chat::ToolCall, ScoredToken>;

enum class StopReason { end_of_turn, stop_string, length, tool_calls };

// As Chat Completions and the log spell it.
std::string_view finish_reason(StopReason reason);

// An answer so far: all events joined up.
struct Answer {
  std::string id;  // random hex digits, for a dialect to prefix; one for all of a request's answers
  size_t index = 0;
  bool shares_prompt = false;  // with the answer before it
  std::string model;
  int64_t context = 0;
  int64_t created_unix_s = 0;
  supervisor::JobFigures figures;  // prompt_tokens from the start, the rest at the end
  std::string_view prompt;         // see GenerationRequest::prompt_copy
  bool prompt_was_cut = false;

  std::string reasoning;
  std::string text;
  std::vector<chat::ToolCall> tool_calls;
  std::vector<ScoredToken> scores;
  std::vector<wire::TokenId> tokens;

  StopReason stop_reason = StopReason::end_of_turn;
  std::string stop_string;
  int32_t reasoning_tokens = 0;
};

// All of a request's answers, by index. There is one, unless the dialect has asked for more.
using Answers = std::span<const Answer* const>;

// One API's spelling of a request and its answer. An object serves one request, and does no I/O.
class Dialect {
 public:
  virtual ~Dialect() = default;

  // Notes what is wrong through `body`. Runs on another thread.
  virtual GenerationRequest read(const Field& body) = 0;

  // Then a body may have a JSON value for each token of the context.
  virtual bool takes_token_ids() const { return false; }

  // The JSON of an answer that is not streamed.
  virtual std::string whole(Answers answers) = 0;

  // Server-sent events: for each answer open, any number of event and keep_alive, and close; then
  // end. A stream may also stop with fail. `answer` includes `event` already.
  virtual std::string open(const Answer& answer) = 0;
  virtual std::string event(const Answer& answer, const AnswerEvent& event) = 0;
  virtual std::string keep_alive(const Answer& answer) = 0;
  virtual std::string close(const Answer& answer) = 0;
  virtual std::string end(Answers /*answers*/) { return ""; }
  virtual std::string fail(const Answer& answer, const ApiError& error) = 0;
};

// An unnamed server-sent event.
std::string json_event(const Json& json);

// The `timings` object, under llama.cpp's and Strata's names.
Json timings_json(const supervisor::JobFigures& figures);

}  // namespace varve::api
