#include "kernels/gpu/attention.h"

namespace varve::gpu {

void enqueue(Launcher& launcher, const ops::Attention& op) {
#ifdef VARVE_NVIDIA_FORMS
  if (op.pass == ops::Pass::prefill && op.kv.type != ops::KvType::f32) {
    if (op.selection.blocks.empty()) return enqueue_tiled_attention(launcher, op);
    return enqueue_selected_attention(launcher, op);
  }
#endif
  enqueue_row_attention(launcher, op);
}

}  // namespace varve::gpu
