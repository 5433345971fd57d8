#include "server/api/work_queue.h"

namespace varve::api {

WorkQueue::Place::Place(WorkQueue& queue, Runtime& runtime, uint64_t bytes)
    : queue_(queue),
      monitor_(runtime.make_monitor()),
      bytes_(bytes),
      entry_(queue.places_.insert(queue.places_.end(), this)) {
  queue_.admit();
}

WorkQueue::Place::~Place() {
  queue_.places_.erase(entry_);
  queue_.admit();
}

bool WorkQueue::Place::wait(Wait wait) {
  MonitorLock lock(*monitor_);
  return lock.wait_until(wait, [&] { return runs_; });
}

void WorkQueue::admit() noexcept {
  size_t count = 0;
  uint64_t bytes = 0;
  for (Place* place : places_) {
    bytes += place->bytes_;
    ++count;
    if (count > kMostAtOnce || (count > 1 && bytes > kMostBytes)) return;
    if (std::exchange(place->runs_, true)) continue;
    const MonitorLock lock(*place->monitor_);
    place->monitor_->notify_all();
  }
}

}  // namespace varve::api
