#pragma once

#include <array>
#include <vector>

#include "engine/device/operation.h"
#include "engine/model/expert_layers.h"

namespace varve::experts {

// Room for some experts of one layer: their gate matrices, then their up and their down matrices.
// With one expert, that is the layout of a slot of the cache.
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
  std::array<Out<std::byte>, 3> parts_;
};

}  // namespace varve::experts
