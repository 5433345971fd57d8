#include "kernels/gpu/attention.h"

namespace varve::gpu {

void enqueue(Launcher& launcher, const ops::Attention& op) {
#ifdef VARVE_NVIDIA_FORMS
  const bool tiled = op.pass == ops::Pass::prefill && op.kv.type != ops::KvType::f32 &&
                     op.selection.blocks.empty();
  if (tiled) return enqueue_tiled_attention(launcher, op);
#endif
  enqueue_row_attention(launcher, op);
}

}  // namespace varve::gpu
