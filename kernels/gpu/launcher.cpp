#include "kernels/gpu/launcher.h"

namespace varve::gpu {

void Launcher::launch(const void* kernel, const Grid& grid, void** arguments) {
  if (error_ != cudaSuccess || !refusal_.empty()) return;
  if (grid.blocks.x == 0 || grid.blocks.y == 0 || grid.blocks.z == 0) return;
#ifdef VARVE_HIP
  error_ = hipLaunchKernel(kernel, grid.blocks, dim3(grid.threads), arguments, grid.shared_bytes,
                           stream_);
#else
  if (grid.shared_bytes > 32 * 1024) {
    error_ = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  static_cast<int>(grid.shared_bytes));
    if (error_ != cudaSuccess) return;
  }
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = grid.blocks,
                                  .blockDim = dim3(grid.threads),
                                  .dynamicSmemBytes = grid.shared_bytes,
                                  .stream = stream_,
                                  .attrs = &overlap,
                                  .numAttrs = card_.overlaps_launches ? 1U : 0U};
  error_ = cudaLaunchKernelExC(&config, kernel, arguments);
#endif
}

}  // namespace varve::gpu
