#pragma once

#include "sim/command/seeds.h"
#include "sim/gate/results.h"

namespace varve::sim::gate {

struct ShardRequest {
  PlanRequest plan;
  Shard shard;
  WorkerSpec workers;
  std::string failure_folder;  // made at the first failure
  bool shrinks = true;
  bool stops_at_a_failure = false;
};

// Runs the shard's jobs, and then shrinks what failed and writes its scenario and timeline.
Result<Results> run_shard(const ShardRequest& request);

}  // namespace varve::sim::gate
