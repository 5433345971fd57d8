#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "bench/model/cases.h"
#include "engine/seam/random.h"
#include "engine/worker.h"

namespace varve::bench {

// A random prompt, sampled at temperature 1 with top-k 20 and top-p 0.95.
wire::Submit random_request(const Subject& subject, int32_t prompt_tokens, int32_t answer_tokens,
                            Random random);

// The engine's own scheduler and executor.
class Session {
 public:
  // `cache_memory` is the conversation cache's, if it is to have one.
  static Result<std::unique_ptr<Session>> open(const Subject& subject,
                                               std::span<std::byte> cache_memory = {});
  explicit Session(Runtime& runtime) : runtime_(runtime) {}

  Result<wire::RequestId> submit(wire::Submit request);
  Status cancel(wire::RequestId id) { return worker_->cancel(id); }
  // Until no request is left, or before that until `is_done`.
  Status run(const std::function<bool()>& is_done = {});
  // When a request's tokens came, counted from the session's start.
  const std::vector<Duration>& arrivals(wire::RequestId id) const { return arrivals_[id]; }
  Duration elapsed() const { return runtime_.now() - started_; }

 private:
  Status note(std::span<const wire::FromEngine> messages);

  Runtime& runtime_;
  Instant started_;
  std::vector<std::vector<Duration>> arrivals_;
  std::unique_ptr<ConversationCache> cache_;
  std::unique_ptr<Worker> worker_;
};

}  // namespace varve::bench
