#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "server/supervisor/activity.h"

namespace varve::supervisor {

class Supervisor;

// Of one of a request's pictures, as wire::Pixels has them.
using SharedPixels = std::shared_ptr<const std::vector<uint8_t>>;

// A client's hold on its request, with the tokens that the state machine never sees. It spans any
// number of engines. Destroying it before its ending cancels the request.
class RequestHandle {
 public:
  RequestHandle(Supervisor& supervisor, Runtime& runtime, wire::Submit request,
                const RequestHandle* sibling);
  ~RequestHandle();
  RequestHandle(const RequestHandle&) = delete;
  RequestHandle& operator=(const RequestHandle&) = delete;

  // Looks again at each token and at the ending, its siblings' too. False at the deadline.
  bool wait_until(Wait wait, const std::function<bool()>& is_ready) const;

  // Fails it for a reason of the server's own, unless it has ended.
  void abort(const Error& error);
  // The answer is whole with the tokens so far.
  void complete_early();

  const std::vector<wire::Token>& tokens() const { return tokens_; }
  const JobFigures& figures() const { return figures_; }
  const std::optional<Ending>& ending() const { return figures_.ending; }

 private:
  friend class Supervisor;

  wire::Submit submission(bool safe_mode) const;
  void note(const wire::Started& started, Instant now);
  void note(const wire::PromptProgress& progress, Instant now);
  void deliver(wire::Token token, Instant now);
  void end(const Ending& ending, Instant now);

  Supervisor& supervisor_;
  std::shared_ptr<Monitor> monitor_;
  wire::Submit request_;
  std::vector<SharedPixels> pixels_;
  std::vector<wire::Token> tokens_;
  JobFigures figures_;
  Status aborted_;
};

}  // namespace varve::supervisor
