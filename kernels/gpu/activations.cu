// Converts activations to the forms in which matrix kernels read them.
#include "kernels/gpu/activations.cuh"
#include "kernels/gpu/halves.cuh"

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

// The power of two that brings a row's largest magnitude to [2^14, 2^15), as a biased exponent.
VARVE_DEVICE uint32_t scaling_exponent(uint32_t largest_bits) {
  return min(127U + 127 + 14 - (largest_bits >> 23), 250U);
}

__global__ void halve_rows_kernel(const Octet<TensorType::f32>* input, int32_t octets,
                                  HalfRows output) {
  follow_previous();
  input += int64_t{blockIdx.x} * octets;
  uint32_t largest = 0;
  for (int32_t i = threadIdx.x; i < octets; i += blockDim.x) {
    const Octet<TensorType::f32> values = input[i];
#pragma unroll
    for (int j = 0; j < 8; ++j) largest = max(largest, math::magnitude_bits(values[j]));
  }
  const uint32_t exponent = scaling_exponent(reduce_block(largest, Max{}));
  const float factor = math::from_bits(exponent << 23);
  if (threadIdx.x == 0) output.scales[blockIdx.x] = math::from_bits((254 - exponent) << 23);

  for (int32_t i = threadIdx.x; i < output.row_units; i += blockDim.x) {
    Octet<TensorType::f32> values{};
    if (i < octets) values = input[i];
    const auto pack = [&](int a, int b) {
      return pack_f16(values[a] * factor, values[b] * factor);
    };
    output.units[int64_t{blockIdx.x} * output.row_units + i] =
        make_uint4(pack(0, 2), pack(1, 3), pack(4, 6), pack(5, 7));
  }
}

}  // namespace

void enqueue_round_rows(Launcher& launcher, const float* input, int32_t rows, RoundedRows output) {
  launcher.run(round_rows_kernel, {dim3(rows, divide_up(output.groups * 8, kThreads)), kThreads},
               reinterpret_cast<const float4*>(input), output);
}

void enqueue_halve_rows(Launcher& launcher, const float* input, int32_t rows, int32_t columns,
                        HalfRows output) {
  const uint32_t threads = output.row_units > kThreads ? kThreads : 2 * kWarp;
  launcher.run(halve_rows_kernel, {dim3(rows), threads},
               reinterpret_cast<const Octet<TensorType::f32>*>(input), columns / 8, output);
}

}  // namespace varve::gpu
