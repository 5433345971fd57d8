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
