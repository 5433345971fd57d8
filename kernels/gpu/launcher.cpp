#include "kernels/gpu/launcher.h"

#include "kernels/gpu/transfer.h"

namespace varve::gpu {

#ifndef VARVE_HIP
namespace {

// It never lowers the limit, on which a graph's other launches of the kernel may rely.
cudaError_t allow_shared_bytes(const void* kernel, uint32_t bytes) {
  cudaFuncAttributes now{};
  const cudaError_t result = cudaFuncGetAttributes(&now, kernel);
  const auto wanted = static_cast<int>(bytes);
  if (result != cudaSuccess || now.maxDynamicSharedSizeBytes >= wanted) return result;
  return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, wanted);
}

}  // namespace
#endif

void Launcher::flush_raise() {
  if (raise_.flag != nullptr) enqueue_raise(*this, take_raise());
}

void Launcher::launch(const void* kernel, const Grid& grid, void** arguments) {
  flush_raise();
  if (grid.blocks.x == 0 || grid.blocks.y == 0 || grid.blocks.z == 0) return;
  ++launches_;
  if (error_ != cudaSuccess) return;
#ifdef VARVE_HIP
  error_ = hipLaunchKernel(kernel, grid.blocks, dim3(grid.threads), arguments, grid.shared_bytes,
                           stream_);
#else
  if (grid.shared_bytes > 32 * 1024) error_ = allow_shared_bytes(kernel, grid.shared_bytes);
  if (error_ != cudaSuccess) return;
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
