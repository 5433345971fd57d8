#pragma once

#include <span>
#include <vector>

#include "engine/experts/plan.h"
#include "engine/experts/surroundings.h"

namespace varve::experts {

// Every expert where the CPU can read it: in pinned RAM, or else in the mapped file.
class HostExperts {
 public:
  explicit HostExperts(const ExpertLayers& in_file) : experts_(in_file) {}

  // Pins layer after layer if the plan says so. Those that the system refuses stay in the file.
  Status load(const Surroundings& around, const ExpertPlan& plan, const RunProgram& run);

  const ExpertLayers& experts() const { return experts_; }
  const ExpertLayer& layer(int32_t index) const { return experts_.layers[index]; }
  // The layers before this one are pinned.
  int32_t pinned_layers() const { return static_cast<int32_t>(pinned_.size()); }

 private:
  Status pin_layers(const Surroundings& around, const RunProgram& run);

  ExpertLayers experts_;
  std::vector<Allocation> pinned_;
};

// Brings the mapped experts of these layers into RAM, with the operations of `worker`.
Status page_in(std::span<const ExpertLayer> layers, ops::Worker worker, const RunProgram& run);
Status run_copies(std::span<const ops::Copy> copies, ops::Worker worker, const RunProgram& run);

}  // namespace varve::experts
