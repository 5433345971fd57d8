#pragma once

#include <atomic>
#include <memory>

#include "engine/runtime/runtime.h"
#include "server/http/exchange.h"

namespace varve::api {

// While it lives, it tells work on another thread when the client has gone.
class DepartureWatch {
 public:
  DepartureWatch(Runtime& runtime, http::Exchange& exchange);
  ~DepartureWatch();

  const std::atomic<bool>& gone() const { return gone_; }

 private:
  std::atomic<bool> gone_ = false;
  bool over_ = false;
  std::unique_ptr<Monitor> monitor_;
  std::unique_ptr<Task> task_;
};

}  // namespace varve::api
