// Flags are how the GPU and the host signal each other within a step: counters in pinned memory,
// which one side raises and the other awaits. These functions do both from inside a kernel, so that
// neither needs a launch of its own.
//
// A wait cannot hang: the one thread that polls the flag also watches the card's clock and an abort
// word, and records what it saw in a FailedWait if it gives up.
#pragma once

#include "kernels/gpu/transfer.h"

namespace varve::gpu {

// All that a block does which raises a flag for the operation before its kernel.
VARVE_DEVICE void raise_after_previous(const Raise& raise) {
  follow_previous();
  if (raise.flag == nullptr || threadIdx.x != 0) return;
  __threadfence_system();
  *static_cast<volatile uint32_t*>(raise.flag) = raise.value;
}

VARVE_DEVICE uint32_t read_now(const volatile uint32_t* word) { return *word; }

// True if the wait has to end without its flag; then the stream has failed.
VARVE_DEVICE bool give_up(const FlagWait& wait, uint32_t seen, uint64_t start_ns) {
  Submission submission = wait.submission;
  if (wait.graph_launch != nullptr) {
    submission = *wait.graph_launch;
    submission.place.layer = wait.submission.place.layer;
  }
  FailedWait& failed = *submission.failed_wait;
  volatile uint64_t& failed_submission = failed.submission;
  if (failed_submission != 0) return true;
  const bool aborted = read_now(wait.abort) != 0;
  // The clock can be set back.
  const uint64_t now_ns = clock_ns();
  const uint64_t waited_ns = now_ns > start_ns ? now_ns - start_ns : 0;
  if (!aborted && waited_ns < wait.limit_ns) return false;
  failed = {0, submission.place, wait.value, seen, waited_ns, aborted};
  __threadfence_system();
  failed_submission = submission.number;
  return true;
}

// By one thread of a block.
VARVE_DEVICE void await_flag(const FlagWait& wait) {
  const uint64_t start_ns = clock_ns();
  for (uint32_t turn = 1;; ++turn) {
    const uint32_t seen = load_acquire(wait.flag);
    if (seen >= wait.value) return;
    // Each read crosses the bus, so the rare endings are looked for now and then.
    if (turn % 64 == 0 && give_up(wait, seen, start_ns)) return;
  }
}

}  // namespace varve::gpu
