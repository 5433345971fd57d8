#pragma once

#include <functional>
#include <memory>

#include "engine/seam/runtime.h"
#include "faults/injector.h"
#include "sim/checkers/history.h"
#include "sim/clients/words.h"

namespace varve::sim {

// What the simulated clients of a run share.
struct Outside {
  Runtime& runtime;
  std::function<Duration()> time;  // since the start
  Random seed;
  faults::Injector& injector;
  History& history;
  Duration patience;  // after which a request counts as hung
  std::function<void()> on_hang;
  int32_t end_token = 0;  // the model's
  Words words;

  void sleep(Duration duration) const { runtime.sleep(runtime.within(duration, "its next move")); }
};

// A client's connection, which it keeps from one request to the next.
struct Line {
  // Unless it is open and was used lately. Tries again while no server listens; false if none does
  // within the patience.
  bool open(const Outside& outside);

  std::unique_ptr<ByteStream> stream;
  size_t server = 0;
  Duration connected{};
  Duration last_used{};
};

}  // namespace varve::sim
