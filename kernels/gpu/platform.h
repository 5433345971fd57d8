#pragma once

// All that differs between CUDA and HIP. The rest of the source is written in CUDA's names.

#ifdef VARVE_HIP
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
// hip_fp16.h needs the header above.
#include <hip/hip_fp16.h>
#else
#include <hip/hip_runtime_api.h>
#endif
#define cudaDeviceCanAccessPeer hipDeviceCanAccessPeer
#define cudaDeviceEnablePeerAccess hipDeviceEnablePeerAccess
#define cudaDeviceProp hipDeviceProp_t
#define cudaErrorECCUncorrectable hipErrorECCNotCorrectable
#define cudaErrorIllegalAddress hipErrorIllegalAddress
#define cudaErrorInsufficientDriver hipErrorInsufficientDriver
#define cudaErrorInvalidConfiguration hipErrorInvalidConfiguration
#define cudaErrorInvalidDevice hipErrorInvalidDevice
#define cudaErrorInvalidDeviceFunction hipErrorInvalidDeviceFunction
#define cudaErrorLaunchFailure hipErrorLaunchFailure
#define cudaErrorLaunchOutOfResources hipErrorLaunchOutOfResources
#define cudaErrorLaunchTimeout hipErrorLaunchTimeOut
#define cudaErrorMemoryAllocation hipErrorOutOfMemory
#define cudaErrorNoDevice hipErrorNoDevice
#define cudaErrorNoKernelImageForDevice hipErrorNoBinaryForGpu
#define cudaErrorNotReady hipErrorNotReady
#define cudaErrorPeerAccessAlreadyEnabled hipErrorPeerAccessAlreadyEnabled
#define cudaError_t hipError_t
#define cudaEventCreateWithFlags hipEventCreateWithFlags
#define cudaEventDestroy hipEventDestroy
#define cudaEventDisableTiming hipEventDisableTiming
#define cudaEventQuery hipEventQuery
#define cudaEventRecord hipEventRecord
#define cudaEvent_t hipEvent_t
#define cudaFree hipFree
#define cudaFreeHost hipHostFree
#define cudaFuncAttributes hipFuncAttributes
#define cudaFuncGetAttributes hipFuncGetAttributes
#define cudaGetDeviceCount hipGetDeviceCount
#define cudaGetDeviceProperties hipGetDeviceProperties
#define cudaGetErrorName hipGetErrorName
#define cudaGetLastError hipGetLastError
#define cudaGraphDestroy hipGraphDestroy
#define cudaGraphExecDestroy hipGraphExecDestroy
#define cudaGraphExec_t hipGraphExec_t
#define cudaGraphInstantiateWithFlags hipGraphInstantiateWithFlags
#define cudaGraphLaunch hipGraphLaunch
#define cudaGraph_t hipGraph_t
#define cudaHostAlloc hipHostMalloc
// A running kernel sees the host's writes only in coherent memory.
#define cudaHostAllocMapped (hipHostMallocMapped | hipHostMallocCoherent)
#define cudaHostAllocPortable hipHostMallocPortable
#define cudaHostGetDevicePointer hipHostGetDevicePointer
#define cudaHostRegister hipHostRegister
#define cudaHostRegisterMapped hipHostRegisterMapped
#define cudaHostRegisterPortable hipHostRegisterPortable
#define cudaHostUnregister hipHostUnregister
#define cudaMalloc hipMalloc
#define cudaMemGetInfo hipMemGetInfo
#define cudaMemcpyAsync hipMemcpyAsync
#define cudaMemcpyDefault hipMemcpyDefault
#define cudaSetDevice hipSetDevice
#define cudaStreamBeginCapture hipStreamBeginCapture
#define cudaStreamCaptureModeThreadLocal hipStreamCaptureModeThreadLocal
#define cudaStreamCreateWithFlags hipStreamCreateWithFlags
#define cudaStreamDestroy hipStreamDestroy
#define cudaStreamEndCapture hipStreamEndCapture
#define cudaStreamNonBlocking hipStreamNonBlocking
#define cudaStreamQuery hipStreamQuery
#define cudaStreamWaitEvent hipStreamWaitEvent
#define cudaStream_t hipStream_t
#define cudaSuccess hipSuccess
#else
#include <cuda_runtime_api.h>
#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif
#endif

#include <cstdint>

#include "kernels/portable.h"

// The portable forms use nothing that an AMD card lacks.
#if !defined(VARVE_HIP) && !defined(VARVE_GPU_PORTABLE)
#define VARVE_NVIDIA_FORMS
#endif

#if defined(__CUDACC__) || defined(__HIPCC__)
#define VARVE_DEVICE __device__ __forceinline__

namespace varve::gpu {

// Kernels work in warps of 32 lanes; a wave of 64 holds two.
inline constexpr int kWarp = 32;

#ifdef VARVE_HIP
// HIP's second argument counts waves, not blocks, and would force spills.
#define VARVE_BOUNDS(threads, blocks_at_once) __launch_bounds__(threads)
// For a kernel's parameter that is indexed or referred to, and must not be copied for that.
#define VARVE_IN_PLACE const
// Its compiler starts all the loads that it can, even if it must spill registers for them.
inline constexpr bool kLoadsGreedily = true;

// Keeps the compiler from moving what follows from `value` out of a loop, and into registers.
VARVE_DEVICE void hide_value(uint32_t& value) {
#ifdef __HIP_DEVICE_COMPILE__
  asm volatile("" : "+v"(value));
#endif
}

// Later reads see all that the host, or another card, wrote before this word.
VARVE_DEVICE uint32_t load_acquire(const uint32_t* word) {
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

template <class T>
VARVE_DEVICE T shuffle_xor(T value, int distance) {
  return __shfl_xor(value, distance, kWarp);
}

VARVE_DEVICE void sync_warp() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

// Byte i of the result is the byte of (low, high) that nibble i of `choices`, below 8, names.
VARVE_DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t choices) {
  const uint32_t pairs = __builtin_amdgcn_perm(0, choices, 0x01010000);
  return __builtin_amdgcn_perm(high, low, (pairs & 0x00070007) | (pairs >> 4 & 0x07000700));
}

// sum + the dot product of two pairs of halves.
VARVE_DEVICE float dot2(uint32_t a, uint32_t b, float sum) {
  using Pair = _Float16 __attribute__((ext_vector_type(2)));
  return __builtin_amdgcn_fdot2(__builtin_bit_cast(Pair, a), __builtin_bit_cast(Pair, b), sum,
                                false);
}

// To about 22 bits.
VARVE_DEVICE float power_of_two(float exponent) { return __builtin_exp2f(exponent); }
VARVE_DEVICE float reciprocal(float value) { return __builtin_amdgcn_rcpf(value); }

// The constant clock of RDNA and CDNA cards runs at 100 MHz.
VARVE_DEVICE uint64_t clock_ns() {
  uint64_t ticks = 0;
#if defined(VARVE_RDNA3_OR_LATER)
  asm volatile("s_sendmsg_rtn_b64 %0, sendmsg(MSG_RTN_GET_REALTIME)\n s_waitcnt lgkmcnt(0)"
               : "=s"(ticks));
#elif defined(__HIP_DEVICE_COMPILE__)
  ticks = __builtin_amdgcn_s_memrealtime();
#endif
  return 10 * ticks;
}

#else

#define VARVE_BOUNDS(threads, blocks_at_once) __launch_bounds__(threads, blocks_at_once)
#define VARVE_IN_PLACE const __grid_constant__
inline constexpr bool kLoadsGreedily = false;

VARVE_DEVICE void hide_value(uint32_t& value) { asm volatile("" : "+r"(value)); }

VARVE_DEVICE uint32_t load_acquire(const uint32_t* word) {
  uint32_t value;
  asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  return value;
}

template <class T>
VARVE_DEVICE T shuffle_xor(T value, int distance) {
  return __shfl_xor_sync(~0U, value, distance);
}

VARVE_DEVICE void sync_warp() { __syncwarp(); }

VARVE_DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t choices) {
  uint32_t bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(choices));
  return bytes;
}

VARVE_DEVICE float dot2(uint32_t a, uint32_t b, float sum) {
  const float2 x = __half22float2(reinterpret_cast<const __half2&>(a));
  const float2 y = __half22float2(reinterpret_cast<const __half2&>(b));
  return fmaf(x.y, y.y, fmaf(x.x, y.x, sum));
}

VARVE_DEVICE float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

VARVE_DEVICE float reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

VARVE_DEVICE uint64_t clock_ns() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

#endif

#if defined(VARVE_NVIDIA_FORMS)
VARVE_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}
// For data that is used once, and should push nothing out of the caches.
VARVE_DEVICE uint4 load_once(const uint4* from) { return __ldcs(from); }
// For a value that no other thread touches.
VARVE_DEVICE void add_without_waiting(float* sum, float value) {
  asm volatile("red.global.add.f32 [%0], %1;" ::"l"(__cvta_generic_to_global(sum)), "f"(value));
}
// Tells the compiler so, where it cannot know.
VARVE_DEVICE float* in_global_memory(float* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}
#else
VARVE_DEVICE uint4 load_once(const uint4* from) { return *from; }
VARVE_DEVICE void add_without_waiting(float* sum, float value) { *sum += value; }
VARVE_DEVICE float* in_global_memory(float* pointer) { return pointer; }
#endif

// Copies to shared memory. The thread may use the data after finish_copies().
#if defined(VARVE_NVIDIA_FORMS) && __CUDA_ARCH__ >= 800
inline constexpr bool kCopiesInBackground = true;
VARVE_DEVICE void start_copy(uint4* to, const uint4* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from)
               : "memory");
}
VARVE_DEVICE void start_copy_once(uint4* to, const uint4* from) {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile(
      "cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
      "l"(from), "l"(policy)
      : "memory");
}
VARVE_DEVICE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#else
inline constexpr bool kCopiesInBackground = false;
VARVE_DEVICE void start_copy(uint4* to, const uint4* from) { *to = *from; }
VARVE_DEVICE void start_copy_once(uint4* to, const uint4* from) { *to = *from; }
VARVE_DEVICE void finish_copies() {}
#endif

// From sm_90 on, a kernel is started while the one before it still runs. So every kernel calls
// follow_previous() before it touches memory, in every thread. Before that it may read what only
// copies write (weights and rows), and prefetch() anything into L2.
#if defined(VARVE_NVIDIA_FORMS) && __CUDA_ARCH__ >= 900
VARVE_DEVICE void let_next_start() { asm volatile("griddepcontrol.launch_dependents;"); }
VARVE_DEVICE void await_previous() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
VARVE_DEVICE void prefetch(const void* from, uint32_t bytes) {
  if (bytes < 16) return;
  const uint64_t first = __cvta_generic_to_global(from) / 16 * 16;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(bytes / 16 * 16));
}
#else
VARVE_DEVICE void prefetch(const void* /*from*/, uint32_t /*bytes*/) {}
VARVE_DEVICE void let_next_start() {}
VARVE_DEVICE void await_previous() {}
#endif

// In this order the next kernel finds only this one on the card, and so is spread evenly over it.
VARVE_DEVICE void follow_previous() {
  await_previous();
  let_next_start();
}

}  // namespace varve::gpu
#endif
