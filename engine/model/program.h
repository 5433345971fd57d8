#pragma once

#include <vector>

#include "engine/device/operation.h"

namespace varve {

// The operations of a step, in order, before they go to a stream or into a graph.
struct Program {
  Label label;  // given to each operation as it is added
  std::vector<Operation> operations;

  template <class Work>
  void add(const Work& work) {
    operations.push_back({work, label});
  }
};

}  // namespace varve
