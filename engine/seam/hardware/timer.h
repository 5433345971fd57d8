#pragma once

#include <functional>
#include <memory>

#include "engine/seam/device.h"
#include "engine/seam/runtime.h"

namespace varve {

// Times work on a stream of its own, and takes the best of several rounds.
class Timer {
 public:
  static Result<Timer> create(Runtime& runtime, Device& device);

  // Once, to its end.
  Status run(const Operation& operation) const;
  // Of one operation among `repeats` in a row.
  Result<double> best_seconds(const Operation& operation, int repeats) const;
  Result<double> best_seconds(Graph& graph) const;

 private:
  explicit Timer(Runtime& runtime) : runtime_(runtime) {}
  Status finish() const;
  Result<double> best_round(const std::function<Status()>& enqueue) const;

  Runtime& runtime_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Event> event_;
};

}  // namespace varve
