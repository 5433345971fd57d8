#pragma once

#include <vector>

#include "engine/seam/operation.h"

namespace varve {

// The operations of a step, in order, before they go to a stream or into a graph.
struct Program {
  Label label;  // given to each operation as it is added
  std::vector<Operation> operations;
  std::vector<Operation> host_operations;  // for the CPU beside a GPU, at the same time

  template <class Work>
  void add(const Work& work) {
    operations.push_back({work, label});
  }
  template <class Work>
  void add_for(ops::Worker worker, const Work& work) {
    (worker == ops::Worker::host ? host_operations : operations).push_back({work, label});
  }
};

}  // namespace varve
