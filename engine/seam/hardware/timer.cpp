#include "engine/seam/hardware/timer.h"

#include <algorithm>

namespace varve {

Result<Timer> Timer::create(Runtime& runtime, Device& device) {
  Timer timer(runtime);
  VARVE_ASSIGN(timer.stream_, device.create_stream("probe"));
  VARVE_ASSIGN(timer.event_, device.create_event());
  return timer;
}

Status Timer::run(const Operation& operation) const {
  VARVE_TRY(stream_->submit(operation));
  return finish();
}

Status Timer::finish() const {
  VARVE_TRY(stream_->record(*event_));
  return event_->wait(runtime_.within(60s, "a probe"));
}

Result<double> Timer::best_seconds(const Operation& operation, int repeats) const {
  VARVE_ASSIGN(const double seconds, best_round([&]() -> Status {
                 for (int i = 0; i < repeats; ++i) VARVE_TRY(stream_->submit(operation));
                 return {};
               }));
  return seconds / repeats;
}

Result<double> Timer::best_seconds(Graph& graph) const {
  return best_round([&] { return stream_->launch(graph, {"probe"}); });
}

Result<double> Timer::best_round(const std::function<Status()>& enqueue) const {
  double best = 1e9;
  for (int round = 0; round < 5; ++round) {
    const Instant started = runtime_.now();
    VARVE_TRY(enqueue());
    VARVE_TRY(finish());
    best = std::min(best, to_seconds(runtime_.now() - started));
  }
  return best;
}

}  // namespace varve
