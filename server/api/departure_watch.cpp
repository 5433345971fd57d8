#include "server/api/departure_watch.h"

#include "engine/runtime/exceptions.h"

namespace varve::api {

DepartureWatch::DepartureWatch(Runtime& runtime, http::Exchange& exchange)
    : monitor_(runtime.make_monitor()) {
  const auto is_over_soon = [this, &runtime] {
    MonitorLock lock(*monitor_);
    return lock.wait_until(runtime.within(10ms, "work for a request"), [&] { return over_; });
  };
  // Without the task, or after an exception in it, the work merely runs to its end.
  auto task = runtime.spawn("departure watch", [this, is_over_soon, &exchange] {
    (void)catch_exceptions([&] {
      while (!gone_ && !is_over_soon()) gone_ = exchange.client_gone();
    });
  });
  if (task.ok()) task_ = *std::move(task);
}

DepartureWatch::~DepartureWatch() {
  if (!task_) return;
  MonitorLock lock(*monitor_);
  over_ = true;
  monitor_->notify_all();
}

}  // namespace varve::api
