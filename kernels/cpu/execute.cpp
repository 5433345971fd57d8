// The CPU's kernels. They start no threads: execute() does one part of one operation on the calling
// thread, and the CPU device's pool decides who calls it.
//
// An operation runs as "phases", with a barrier between them. Each phase is cut into "shares":
// disjoint parts of its output, of which a worker takes one at a time. No value may depend on how
// the work is cut, so a kernel gives the same bits for any thread count, batch and chunk size.
//
// Each operation is written once (operations.h lists them), over the inner loops of routines.h.
// Those have a scalar reference (scalar_routines.cpp) and a vector form (vector/). Start with
// dense.cpp.

#include "kernels/cpu/execute.h"

#include "kernels/cpu/operations.h"

namespace varve::cpu {

int32_t phase_count(const ops::Kernel& kernel) {
  return std::visit([](const auto& op) { return phases(op); }, kernel);
}

int32_t useful_shares(const ops::Kernel& kernel, int32_t phase) {
  return std::visit([&](const auto& op) { return shares(op, phase); }, kernel);
}

void execute(const ops::Kernel& kernel, int32_t phase, Share share, Isa isa) {
  std::visit([&](const auto& op) { run(op, Task{phase, share, routines(isa)}); }, kernel);
}

void execute(const ops::Kernel& kernel, Isa isa) {
  const int32_t count = phase_count(kernel);
  for (int32_t phase = 0; phase < count; ++phase) execute(kernel, phase, Share{}, isa);
}

}  // namespace varve::cpu
