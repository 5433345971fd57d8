// Measures the CPU's two limits, from which benchmarks take their floors: each worker reads its own
// part of a buffer, or does its part of the multiplications in registers.

#include "kernels/cpu/operations.h"

namespace varve::cpu {

void run(const ops::ReadProbe& op, const Task& task) {
  const Range part = part_of(op.input.count, task.share, 4096);
  op.sink.data[task.share.index] = task.routines.read_all(op.input.data + part.begin, part.size());
}

void run(const ops::MultiplyProbe& op, const Task& task) {
  op.sink.data[task.share.index] =
      task.routines.multiply_in_registers(op.multiply_adds / task.share.count);
}

}  // namespace varve::cpu
