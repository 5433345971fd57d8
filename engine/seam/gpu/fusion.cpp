#include "engine/seam/gpu/fusion.h"

#include "engine/seam/gpu/experts_run.h"
#include "kernels/gpu/fused.h"

namespace varve::gpu {

size_t enqueue_fused_run(Launcher& launcher, const Destination& destination,
                         std::span<const Operation> operations) {
  if (const std::optional<ExpertsRun> run = find_experts_run(operations)) {
    enqueue_exact_experts(launcher, *run->routed, run->with_first, run->with_second);
    return run->size();
  }
  if (operations.size() < 2) return 0;
  const auto* await = std::get_if<ops::AwaitFlag>(&operations[0].work);
  const auto* combine =
      std::get_if<ops::CombineExperts>(std::get_if<ops::Kernel>(&operations[1].work));
  if (await == nullptr || combine == nullptr) return 0;
  enqueue_combine(launcher, destination.wait_for(*await, operations[0].label), *combine);
  return 2;
}

}  // namespace varve::gpu
