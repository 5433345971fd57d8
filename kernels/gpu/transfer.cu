#include <algorithm>

#include "kernels/gpu/transfer.h"

namespace varve::gpu {
namespace {

constexpr int kThreads = 256;

// Without a source, it writes zeros.
template <class Unit>
__global__ void copy_kernel(const Unit* from, Unit* to, uint64_t count) {
  follow_previous();
  const uint64_t stride = uint64_t{gridDim.x} * kThreads;
  for (uint64_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += stride) {
    to[i] = from != nullptr ? from[i] : Unit{};
  }
}

template <class Unit>
void copy_as(Launcher& launcher, const std::byte* from, Out<std::byte> to) {
  const uint64_t count = to.count / sizeof(Unit);
  const uint32_t blocks =
      std::min<uint32_t>(divide_up(count, kThreads), launcher.card().multiprocessors * 8);
  launcher.run(copy_kernel<Unit>, {blocks, kThreads}, reinterpret_cast<const Unit*>(from),
               reinterpret_cast<Unit*>(to.data), count);
}

__global__ void raise_kernel(volatile uint32_t* flag, uint32_t value) {
  follow_previous();
  __threadfence_system();
  *flag = value;
}

VARVE_DEVICE uint32_t read_now(const volatile uint32_t* word) { return *word; }

VARVE_DEVICE void spin(const FlagWait& wait) {
  Submission submission = wait.submission;
  if (wait.graph_launch != nullptr) {
    submission = *wait.graph_launch;
    submission.place.layer = wait.submission.place.layer;
  }
  FailedWait& failed = *submission.failed_wait;
  volatile uint64_t& failed_submission = failed.submission;
  const uint64_t start_ns = clock_ns();
  for (uint32_t turn = 1;; ++turn) {
    const uint32_t seen = read_now(wait.flag);
    if (seen >= wait.value) return;
    // Each read crosses the bus, so the rare endings are looked for now and then.
    if (turn % 16 != 0) continue;
    if (failed_submission != 0) return;
    const bool aborted = read_now(wait.abort) != 0;
    // The clock can be set back.
    const uint64_t now_ns = clock_ns();
    const uint64_t waited_ns = now_ns > start_ns ? now_ns - start_ns : 0;
    if (!aborted && waited_ns < wait.limit_ns) continue;
    failed = {0, submission.place, wait.value, seen, waited_ns, aborted};
    __threadfence_system();
    failed_submission = submission.number;
    return;
  }
}

// The next kernel is not started early: its idle blocks could keep out the stream that is to
// raise the flag.
__global__ void await_kernel(FlagWait wait) {
  await_previous();
  spin(wait);
  __threadfence_system();
}

__global__ void note_launch_kernel(Submission* graph_launch, Submission launch) {
  follow_previous();
  *graph_launch = launch;
}

}  // namespace

void enqueue_copy(Launcher& launcher, In<std::byte> from, Out<std::byte> to) {
  const uint64_t low_bits =
      reinterpret_cast<uintptr_t>(from.data) | reinterpret_cast<uintptr_t>(to.data) | to.count;
  if (low_bits % sizeof(uint4) == 0) return copy_as<uint4>(launcher, from.data, to);
  if (low_bits % sizeof(uint32_t) == 0) return copy_as<uint32_t>(launcher, from.data, to);
  copy_as<uint8_t>(launcher, from.data, to);
}

void enqueue_zero(Launcher& launcher, Out<std::byte> region) { enqueue_copy(launcher, {}, region); }

void enqueue_raise(Launcher& launcher, uint32_t* flag, uint32_t value) {
  launcher.run(raise_kernel, {1, 1}, flag, value);
}

void enqueue_await(Launcher& launcher, const FlagWait& wait) {
  launcher.run(await_kernel, {1, 1}, wait);
}

void enqueue_note_launch(Launcher& launcher, Submission* graph_launch, const Submission& launch) {
  launcher.run(note_launch_kernel, {1, 1}, graph_launch, launch);
}

cudaError_t read_kernel_attributes(cudaFuncAttributes& attributes) {
  return cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(raise_kernel));
}

}  // namespace varve::gpu
