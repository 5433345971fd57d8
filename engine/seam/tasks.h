#pragma once

#include "engine/seam/status.h"
#include "engine/seam/time.h"

namespace varve {

// A running function. The destructor joins, so the owner first tells the task to end.
class Task {
 public:
  virtual ~Task() = default;

  // timed_out if the function is still running at the deadline.
  virtual Status join(Wait wait) = 0;
  virtual bool finished() const noexcept = 0;
};

// A lock with a condition; use it through MonitorLock. Hold it across no other wait.
class Monitor {
 public:
  virtual ~Monitor() = default;

  virtual void lock() noexcept = 0;
  virtual void unlock() noexcept = 0;
  // Unlocks, sleeps and locks again. False at the deadline; may wake without cause.
  virtual bool wait(Wait wait) = 0;
  virtual void notify_all() noexcept = 0;
};

class MonitorLock {
 public:
  explicit MonitorLock(Monitor& monitor) : monitor_(monitor) { monitor_.lock(); }
  ~MonitorLock() { monitor_.unlock(); }
  MonitorLock(const MonitorLock&) = delete;
  MonitorLock& operator=(const MonitorLock&) = delete;

  // False if `ready` is still false at the deadline.
  template <class Predicate>
  bool wait_until(Wait wait, const Predicate& ready) {
    while (!ready()) {
      if (!monitor_.wait(wait)) return ready();
    }
    return true;
  }

 private:
  Monitor& monitor_;
};

// "timed out waiting for ..."
Error wait_expired(Wait wait);

}  // namespace varve
