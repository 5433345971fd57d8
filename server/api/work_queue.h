// Bounds what the work of all requests takes at once, off the thread that serves.
#pragma once

#include <list>

#include "engine/seam/runtime.h"

namespace varve::api {

// First come, first served. For the server's tasks only.
class WorkQueue {
 public:
  // More threads would only slow each other down, and the engine and /health too.
  static constexpr size_t kMostAtOnce = 4;
  // Work that needs more runs alone.
  static constexpr uint64_t kMostBytes = 1024 * kMiB;

  // A place in the queue, and then among the work that runs, until it is destroyed.
  class Place {
   public:
    Place(WorkQueue& queue, Runtime& runtime, uint64_t bytes);
    ~Place();
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;

    // False if its turn has not come by the deadline.
    bool wait(Wait wait);

   private:
    friend class WorkQueue;

    WorkQueue& queue_;
    std::unique_ptr<Monitor> monitor_;
    uint64_t bytes_;
    bool runs_ = false;
    std::list<Place*>::iterator entry_;
  };

 private:
  void admit() noexcept;

  std::list<Place*> places_;  // those that run come first
};

}  // namespace varve::api
