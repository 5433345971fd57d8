// Sums, maxima and prefix sums over a warp or a block. Their order is fixed, so results are
// repeatable. Every thread of the warp or block must call them, and every one gets a result.
#pragma once

#include "kernels/gpu/platform.h"

namespace varve::gpu {

struct Sum {
  template <class T>
  VARVE_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

struct Max {
  template <class T>
  VARVE_DEVICE T operator()(T a, T b) const {
    return a < b ? b : a;
  }
};

// Over each run of kCount neighbouring lanes.
template <int kCount = kWarp, class T, class Combine>
VARVE_DEVICE T reduce_warp(T value, Combine combine) {
#pragma unroll
  for (int distance = kCount / 2; distance > 0; distance /= 2) {
    value = combine(value, shuffle_xor(value, distance));
  }
  return value;
}

// The sums of reduce_warp<kCount> for several values, with fewer shuffles. Of each run of kCount
// lanes, the first kCount / kValues get the first value's, and so on.
template <int kCount, int kValues>
VARVE_DEVICE float sum_each(const float (&values)[kValues]) {
  if constexpr (kValues == 1) {
    return reduce_warp<kCount>(values[0], Sum{});
  } else {
    const bool upper = (threadIdx.x & kCount / 2) != 0;
    float kept[kValues / 2];
#pragma unroll
    for (int i = 0; i < kValues / 2; ++i) {
      const float low = values[i];
      const float high = values[i + kValues / 2];
      kept[i] = (upper ? high : low) + shuffle_xor(upper ? low : high, kCount / 2);
    }
    return sum_each<kCount / 2>(kept);
  }
}

// T{} must be neutral, so Max is for values that are not negative. A block is whole warps.
template <class T, class Combine>
VARVE_DEVICE T reduce_block(T value, Combine combine) {
  __shared__ T of_warp[kWarp];
  const uint32_t lane = threadIdx.x % kWarp;
  value = reduce_warp(value, combine);
  __syncthreads();
  if (lane == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  return reduce_warp(lane < blockDim.x / kWarp ? of_warp[lane] : T{}, combine);
}

template <class T>
struct Prefix {
  T before;  // the sum over earlier threads
  T total;
};

template <class T>
VARVE_DEVICE Prefix<T> scan_warp(T value) {
  Prefix<T> prefix{T{}, value};
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const T other = shuffle_xor(prefix.total, distance);
    if ((threadIdx.x & distance) != 0) prefix.before += other;
    prefix.total += other;
  }
  return prefix;
}

template <class T>
VARVE_DEVICE Prefix<T> scan_block(T value) {
  __shared__ T of_warp[kWarp];
  const uint32_t lane = threadIdx.x % kWarp;
  const uint32_t warp = threadIdx.x / kWarp;
  const Prefix<T> within = scan_warp(value);
  __syncthreads();
  if (lane == 0) of_warp[warp] = within.total;
  __syncthreads();
  const T part = lane < blockDim.x / kWarp ? of_warp[lane] : T{};
  return {within.before + reduce_warp(lane < warp ? part : T{}, Sum{}), reduce_warp(part, Sum{})};
}

}  // namespace varve::gpu
