// Finds the products that can share the two launches of routed experts: a shared expert, the trial
// of the next layer's router, or any other. It goes by what they read and write, and needs no GPU.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/seam/operation.h"

namespace varve::gpu {

struct ExpertsRun {
  const ops::Experts* routed = nullptr;
  // MatMuls and GatedMatMuls. Those whose output another of them reads go with the first launch.
  std::vector<const ops::Kernel*> with_first, with_second;

  size_t size() const { return 1 + with_first.size() + with_second.size(); }
};

// The longest such run of decode operations at the front, in any order.
std::optional<ExpertsRun> find_experts_run(std::span<const Operation> operations);

}  // namespace varve::gpu
