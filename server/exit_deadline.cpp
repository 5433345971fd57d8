#include "server/exit_deadline.h"

#include "engine/seam/exceptions.h"

namespace varve {

ExitDeadline::~ExitDeadline() {
  MonitorLock lock(*monitor_);
  met_ = true;
  monitor_->notify_all();
}

void ExitDeadline::start(const Status& verdict) {
  const auto watch = [this, verdict] {
    if (is_met_in_time()) return;
    if (!verdict.ok())
      runtime_.log(LogLevel::error, "server_failed", verdict.error().message,
                   fields_of(verdict.error()));
    runtime_.log(
        LogLevel::error, "exit_forced",
        fmt::format("work on a file or a prompt has not ended in {:g} s; exiting without it",
                    to_seconds(kPatience)));
    runtime_.exit_now(1);
  };
  // Without the task, the server merely waits.
  (void)catch_exceptions([&]() -> Status {
    VARVE_ASSIGN(task_, runtime_.spawn("exit deadline", watch));
    return {};
  });
}

// In slices, so that time in which the whole process stood still hardly counts.
bool ExitDeadline::is_met_in_time() {
  MonitorLock lock(*monitor_);
  for (Duration waited{}; waited < kPatience && !met_; waited += 1s) {
    lock.wait_until(runtime_.within(1s, "the server's tasks to end"), [&] { return met_; });
  }
  return met_;
}

}  // namespace varve
