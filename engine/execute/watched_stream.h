#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "engine/model/program.h"
#include "engine/protocol/progress.h"
#include "engine/seam/device.h"
#include "engine/seam/runtime.h"

namespace varve {

// What the engine needs to wait for a device, and to show that it is getting somewhere.
struct Watch {
  Runtime& runtime;
  wire::ProgressWriter& progress;
  Duration stall_limit;  // for a device that completes nothing
};

// A stream whose waits follow its progress: slow work may take any time, stopped work may not.
class WatchedStream {
 public:
  static Result<std::unique_ptr<WatchedStream>> create(const Watch& watch, Device& device,
                                                       Flag progress_flag);
  WatchedStream(const Watch& watch, Device& device, Flag progress_flag)
      : watch_(watch), device_(device), flag_(progress_flag) {}

  // Starts a piece of work whose units (layers, MiB) are counted from `first_unit`.
  // They are reported as layers unless the label has none.
  void begin(const Label& label, int32_t first_unit = 0);
  // Tells the watcher that the units before `next_unit` are complete.
  ops::RaiseFlag reached(int32_t next_unit) const {
    return {flag_, static_cast<uint32_t>(next_unit)};
  }
  // Through `pass_on`, if it is given.
  Status submit(const Program& program,
                const std::function<Status(const Operation&, Stream&)>& pass_on = {});
  Status launch(Graph& graph) { return stream_->launch(graph, label_); }
  // Waits for all that was submitted. After an error, that work may still be using its buffers.
  Status finish(std::string_view what);

  Stream& stream() { return *stream_; }

 private:
  // Whether there was any.
  bool publish_progress();

  Watch watch_;
  Device& device_;
  Flag flag_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Event> done_;
  Label label_;
  uint32_t next_unit_ = 0;
};

}  // namespace varve
