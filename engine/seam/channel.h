#pragma once

#include <deque>
#include <memory>
#include <utility>

#include "engine/seam/runtime.h"

namespace varve {

// A bounded queue between tasks.
template <class T>
class Channel {
 public:
  Channel(Runtime& runtime, size_t capacity)
      : monitor_(runtime.make_monitor()), capacity_(capacity) {}

  // timed_out if it stays full; closed after close().
  Status push(T item, Wait wait) {
    MonitorLock lock(*monitor_);
    if (!lock.wait_until(wait, [&] { return closed_ || items_.size() < capacity_; })) {
      return wait_expired(wait);
    }
    if (closed_) return Error{ErrorCode::closed, "the queue is closed"};
    items_.push_back(std::move(item));
    monitor_->notify_all();
    return {};
  }

  // Hands out what was pushed before close(), and `closed` after that.
  Result<T> pop(Wait wait) {
    MonitorLock lock(*monitor_);
    if (!lock.wait_until(wait, [&] { return closed_ || !items_.empty(); })) {
      return wait_expired(wait);
    }
    if (items_.empty()) return Error{ErrorCode::closed, "the queue is closed"};
    T item = std::move(items_.front());
    items_.pop_front();
    monitor_->notify_all();
    return item;
  }

  void close() noexcept {
    MonitorLock lock(*monitor_);
    closed_ = true;
    monitor_->notify_all();
  }

 private:
  std::unique_ptr<Monitor> monitor_;
  std::deque<T> items_;
  size_t capacity_;
  bool closed_ = false;
};

}  // namespace varve
