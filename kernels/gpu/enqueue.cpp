#include "kernels/gpu/enqueue.h"

namespace varve::gpu {

void enqueue(Launcher& launcher, const ops::Attention& op);
void enqueue(Launcher& launcher, const ops::CombineExperts& op);
void enqueue(Launcher& launcher, const ops::DeltaNet& op);
void enqueue(Launcher& launcher, const ops::Embed& op);
void enqueue(Launcher& launcher, const ops::Experts& op);
void enqueue(Launcher& launcher, const ops::FetchKv& op);
void enqueue(Launcher& launcher, const ops::GatedMatMul& op);
void enqueue(Launcher& launcher, const ops::HyperRead& op);
void enqueue(Launcher& launcher, const ops::HyperUpdate& op);
void enqueue(Launcher& launcher, const ops::IndexBlocks& op);
void enqueue(Launcher& launcher, const ops::JoinPrevious& op);
void enqueue(Launcher& launcher, const ops::MatMul& op);
void enqueue(Launcher& launcher, const ops::MultiplyProbe& op);
void enqueue(Launcher& launcher, const ops::NgramMix& op);
void enqueue(Launcher& launcher, const ops::ReadProbe& op);
void enqueue(Launcher& launcher, const ops::RmsNorm& op);
void enqueue(Launcher& launcher, const ops::RopeAndStore& op);
void enqueue(Launcher& launcher, const ops::Route& op);
void enqueue(Launcher& launcher, const ops::Sample& op);
void enqueue(Launcher& launcher, const ops::SelectBlocks& op);
// Those of the picture encoder.
void enqueue(Launcher& launcher, const ops::AddBias& op);
void enqueue(Launcher& launcher, const ops::AddPatchPositions& op);
void enqueue(Launcher& launcher, const ops::CutPatches& op);
void enqueue(Launcher& launcher, const ops::LayerNorm& op);
void enqueue(Launcher& launcher, const ops::PatchAttention& op);
void enqueue(Launcher& launcher, const ops::TurnPatches& op);

void enqueue_kernel(Launcher& launcher, const ops::Kernel& kernel) {
  std::visit([&](const auto& op) { enqueue(launcher, op); }, kernel);
}

}  // namespace varve::gpu
