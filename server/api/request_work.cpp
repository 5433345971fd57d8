#include "server/api/request_work.h"

#include "engine/seam/exceptions.h"
#include "server/api/errors.h"

namespace varve::api {
namespace {

// A body of this size is read at once.
constexpr uint64_t kBodyThatSkipsTheQueue = 16 << 10;
// Tokenizing this much takes about as long as handing it to another thread.
constexpr uint64_t kBodyThatNeedsNoThread = 1 << 10;
constexpr Duration kLongestWaitForATurn = 2min;

// A small body of many values takes the most for its size. See bench/server/costs.py.
uint64_t most_bytes_to_read(uint64_t body_bytes) {
  return std::min(256 * body_bytes, 20 * body_bytes + 160 * kMiB);
}

// While it lives, it stops the budget when the client has gone.
class DepartureWatch {
 public:
  DepartureWatch(Runtime& runtime, http::Exchange& exchange, Budget& budget)
      : monitor_(runtime.make_monitor()) {
    const auto watch = [this, &runtime, &exchange, &budget] {
      while (!budget.stopped() && !is_over_by(runtime.within(10ms, "work for a request"))) {
        if (exchange.client_gone()) budget.stop();
      }
    };
    // Without the task, or after an exception in it, the work merely runs to its end.
    auto task = runtime.spawn("departure watch", [watch] { (void)catch_exceptions(watch); });
    if (task.ok()) task_ = *std::move(task);
  }

  ~DepartureWatch() {
    const MonitorLock lock(*monitor_);
    over_ = true;
    monitor_->notify_all();
  }

 private:
  bool is_over_by(Wait wait) {
    MonitorLock lock(*monitor_);
    return lock.wait_until(wait, [&] { return over_; });
  }

  bool over_ = false;
  std::unique_ptr<Monitor> monitor_;
  std::unique_ptr<Task> task_;
};

}  // namespace

RequestWork::RequestWork(Service& service, http::Exchange& exchange)
    : service_(service), exchange_(exchange), budget_(exchange.request().body.size()) {}

Status RequestWork::read(std::string_view what, const Work& work) {
  const uint64_t body_bytes = exchange_.request().body.size();
  if (body_bytes <= kBodyThatSkipsTheQueue) return run(what, work);
  return run_in_turn(service_.reading, most_bytes_to_read(body_bytes), what, work);
}

Status RequestWork::read_plain(std::string_view what, const Work& work) {
  return exchange_.request().body.size() <= kBodyThatNeedsNoThread ? attempt(work)
                                                                   : read(what, work);
}

Status RequestWork::expand(std::string_view what, uint64_t most_bytes, const Work& work) {
  return run_in_turn(service_.expanding, most_bytes, what, work);
}

Status RequestWork::run_in_turn(WorkQueue& queue, uint64_t bytes, std::string_view what,
                                const Work& work) {
  Runtime& runtime = service_.runtime;
  const Instant deadline = runtime.now() + kLongestWaitForATurn;
  WorkQueue::Place place(queue, runtime, bytes);
  for (bool has_turn = false; !has_turn;) {
    if (runtime.now() >= deadline) {
      return make_error(ErrorCode::overloaded, "the server is overloaded: it has no time for {}",
                        what);
    }
    has_turn = place.wait(runtime.within(250ms, "other requests to be prepared"));
    if (exchange_.client_gone()) return Error{ErrorCode::closed, "the client has gone"};
  }
  return run(what, work);
}

Status RequestWork::run(std::string_view what, const Work& work) {
  Status done;
  const DepartureWatch watch(service_.runtime, exchange_, budget_);
  service_.runtime.offload(what, [&] { done = attempt(work); });
  return budget_.stopped() ? budget_.shortfall() : done;
}

Status RequestWork::attempt(const Work& work) {
  const Result<Status> caught = catch_failure([&] { return work(budget_); });
  Status done = caught.ok() ? *caught : caught.status();
  if (!done.is(ErrorCode::timed_out) && !done.is(ErrorCode::out_of_memory)) return done;
  return Error{ErrorCode::invalid_input, "the request is too large: " + done.error().message};
}

void refuse(Service& service, http::Exchange& exchange, const Error& cause) {
  if (cause.code == ErrorCode::closed) {
    service.runtime.log(LogLevel::info, "client_left_early",
                        "a client left while its request was being read");
    return;
  }
  const ApiError error = cause.code == ErrorCode::overloaded
                             ? ApiError{503, "overloaded", cause.message, 5}
                             : bad_request(cause);
  service.runtime.log(
      LogLevel::warning, "request_refused",
      fmt::format("refused {}: {}", exchange.request().path, error.message),
      fields_of(cause, {{"route", exchange.request().path}, {"status", error.status}}));
  exchange.respond(error_response(error));
}

}  // namespace varve::api
