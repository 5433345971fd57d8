#pragma once

#include <memory>

#include "engine/execute/graph_cache.h"
#include "engine/execute/watched_stream.h"
#include "engine/experts/tiers.h"

namespace varve {

// The streams on which a step runs: the device's and, if some experts are not in VRAM, one of the
// CPU. The two hand work to each other through flags, without the engine's thread.
class Lanes {
 public:
  Status open(const Watch& watch, Device& device, Flag progress_flag);
  Status open_host(const Watch& watch, Device& host, Flag progress_flag, experts::Tiers& tiers);

  WatchedStream& main() const { return *main_; }
  WatchedStream* host() const { return host_.get(); }

  void begin(const Label& label, int32_t first_unit = 0);
  // The program, and then the graphs, if there are any.
  Status submit(const Program& program, const StepGraphs* graphs = nullptr);
  Status finish(std::string_view what);
  // begin(), submit() and finish() together.
  Status run(const Program& program, std::string_view what);

 private:
  std::unique_ptr<WatchedStream> main_;
  std::unique_ptr<WatchedStream> host_;
  experts::Tiers* tiers_ = nullptr;
  bool host_has_work_ = false;
};

}  // namespace varve
