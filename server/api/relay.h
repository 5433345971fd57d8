// Runs a request as one engine request for each answer, and carries their tokens to the client.
#pragma once

#include <deque>

#include "server/api/answer_builder.h"
#include "server/api/submissions.h"

namespace varve::api {

// A stream is never silent for longer: agents send their request again if it is.
inline constexpr Duration kKeepAliveEvery = 2s;

// A further answer to a prompt starts once the first has read it, and so finds it in the
// conversation cache. If one answer fails, the request does. Destroying a relay cancels them all.
class Relay {
 public:
  // Submits the first answer's request.
  Relay(Service& service, http::Exchange& exchange, Dialect& dialect,
        const PreparedRequest& prepared, std::vector<supervisor::SharedPixels> pixels);

  const supervisor::RequestHandle& first_job() const { return *choices_.front().handle; }

  Status run();

 private:
  struct Choice {
    std::unique_ptr<supervisor::RequestHandle> handle;
    AnswerBuilder builder;
    size_t seen = 0;  // of its tokens
    bool is_closed = false;

    bool has_unread_tokens() const { return seen < handle->tokens().size() && !builder.was_cut(); }
  };

  void start_next();
  bool has_large_grammar() const;
  bool may_start_next() const;
  Status relay();
  Status open(const Choice& choice);
  Status pass_on_tokens(Choice& choice);
  const Answer& finish(Choice& choice);
  Status close(Choice& choice);
  Status fail(Choice& choice);
  void remember(chat::Transcript transcript);
  // Off the thread that serves, if it may take long.
  std::string spell(bool may_take_long, const std::function<std::string()>& speller);
  Status end_stream(std::string_view last_events);
  Status send(std::string_view events);

  Service& service_;
  Runtime& runtime_;
  http::Exchange& exchange_;
  Dialect& dialect_;
  const PreparedRequest& prepared_;
  const GenerationRequest& request_;
  Submissions submissions_;
  std::vector<supervisor::SharedPixels> pixels_;
  std::string answer_id_;
  std::deque<Choice> choices_;
  size_t closed_ = 0;
  bool stream_is_open_ = false;
  Instant last_sent_;
};

}  // namespace varve::api
