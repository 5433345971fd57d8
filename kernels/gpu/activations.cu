// Converts activations to the forms in which matrix kernels read them.
#include "kernels/gpu/activations.cuh"

namespace varve::gpu {
namespace {

constexpr int kThreads = 256;

__global__ void round_rows_kernel(const float4* input, RoundedRows output) {
  follow_previous();
  const int32_t row = blockIdx.x;
  const int32_t quad = blockIdx.y * kThreads + threadIdx.x;
  const int32_t quads = output.groups * 8;
  store_rounded(output, row, quad, input[int64_t{row} * quads + min(quad, quads - 1)]);
}

__global__ void halve_rows_kernel(const float* input, int32_t columns, HalfRows output) {
  follow_previous();
  halve_row(input, columns, blockIdx.x, output, threadIdx.x, blockDim.x,
            [](uint32_t bits) { return reduce_block(bits, Max{}); });
}

}  // namespace

void enqueue_round_rows(Launcher& launcher, const float* input, int32_t rows, RoundedRows output) {
  launcher.run(round_rows_kernel, {dim3(rows, divide_up(output.groups * 8, kThreads)), kThreads},
               reinterpret_cast<const float4*>(input), output);
}

void enqueue_halve_rows(Launcher& launcher, const float* input, int32_t rows, int32_t columns,
                        HalfRows output) {
  const uint32_t threads = output.row_units > kThreads ? kThreads : 2 * kWarp;
  launcher.run(halve_rows_kernel, {dim3(rows), threads}, input, columns, output);
}

}  // namespace varve::gpu
