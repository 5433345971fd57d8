#pragma once

#include <vector>

#include "engine/model/expert_layers.h"
#include "engine/seam/operation.h"

namespace varve::experts {

// Room for some experts of one layer, one after the other, each laid out as in a slot of the cache.
// So a run of them goes from one block to another in one copy.
class ExpertBlock {
 public:
  // `memory` has count * like.cached_bytes() bytes or more.
  ExpertBlock(const ExpertLayer& like, int32_t count, Out<std::byte> memory);

  const ExpertLayer& stacks() const { return stacks_; }
  // Appends what copies `count` experts of `from`, from `first` on, to places from `place` on.
  void fill(const ExpertLayer& from, int32_t first, int32_t count, int32_t place,
            std::vector<ops::Copy>& copies) const;

 private:
  ExpertLayer stacks_;
  Out<std::byte> memory_;
};

}  // namespace varve::experts
