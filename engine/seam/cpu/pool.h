// The CPU device's worker threads. One phase of a kernel is cut into "shares". Each thread works
// through its own run of shares and then steals from the others', so a worker that the system does
// not run delays only the share that it has begun.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "engine/seam/cpu/cores.h"
#include "engine/seam/cpu/signal.h"
#include "kernels/cpu/execute.h"

namespace varve::cpu {

// Before a worker sleeps. It is longer than the gaps within and between decode steps.
inline constexpr Duration kWorkerSpin = 1500us;

// The calling thread works too, and takes whatever the others have not begun.
template <class Threads>
class BasicPool {
 public:
  using Work = std::function<void(Share)>;

  // `threads` counts the caller. Worker i, from 1, is pinned to cores[i] if there is one.
  BasicPool(int32_t threads, const std::vector<Core>& cores);
  ~BasicPool();
  BasicPool(const BasicPool&) = delete;
  BasicPool& operator=(const BasicPool&) = delete;

  // Cuts the work into at most `most_shares`, and returns when all are done. Any thread may call.
  void run(int32_t most_shares, const Work& body);
  int32_t threads() const { return threads_; }

 private:
  template <class T>
  using Atomic = typename Threads::template Atomic<T>;

  struct alignas(64) Counter {
    Atomic<int32_t> value = 0;
  };

  // A thread reads `body` and `shares` only while it holds a claim that it has not yet reported.
  // The batch cannot end before that, so a late thread can never mix up two batches.
  struct Batch {
    Atomic<bool> in_use = false;
    const Work* body = nullptr;
    int32_t shares = 0;
    // Each thread has a run of consecutive shares, and turns to the others' when that is done.
    std::vector<Counter> unclaimed;
    Counter unfinished;
    BasicSignal<Threads> finished;
  };

  int32_t first_share(const Batch& batch, int32_t thread) const;
  void help(Batch& batch, int32_t thread) const;
  void work(int32_t thread);
  void stop();

  int32_t threads_;
  std::array<Batch, 4> batches_;  // further callers work alone
  alignas(64) Atomic<uint64_t> posted_ = 0;
  Atomic<bool> stopping_ = false;
  alignas(64) BasicSignal<Threads> news_;
  std::vector<typename Threads::Thread> workers_;
};

using Pool = BasicPool<SystemThreads>;

}  // namespace varve::cpu
