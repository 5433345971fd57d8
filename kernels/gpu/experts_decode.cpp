// Routed experts with exactly the CPU's bits, so that an answer does not depend on which experts
// are cached. It takes two launches of matvec.cu: gate and up, and then down. Independent products,
// such as the shared expert's, can join either launch.

#include "kernels/gpu/fused.h"
#include "kernels/gpu/matvec.h"

namespace varve::gpu {

void enqueue_exact_experts(Launcher& launcher, const ops::Experts& op,
                           std::span<const ops::Kernel* const> with_first,
                           std::span<const ops::Kernel* const> with_second) {
  Out<std::byte> rest = op.scratch;
  float* hidden = carve(rest, sizeof(float) * op.rows * op.used * op.gate.rows).as<float>().data;
  const auto run = [&](const ExpertStage& stage, const float* input, auto others) {
    Matvec products(launcher, op.rows, rest);
    products.add(stage, input);
    for (const ops::Kernel* other : others) {
      if (const auto* gated = std::get_if<ops::GatedMatMul>(other)) products.add(*gated);
      if (const auto* plain = std::get_if<ops::MatMul>(other)) products.add(*plain);
    }
    products.run();
  };
  run({op, true, hidden}, op.input.data, with_first);
  run({op, false, op.outputs.data}, hidden, with_second);
}

}  // namespace varve::gpu
