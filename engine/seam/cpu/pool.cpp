#include "engine/seam/cpu/pool.h"

#include <algorithm>

namespace varve::cpu {
namespace {

constexpr Duration kCallerSpin = 200us;
// So that threads finish together even if some run slower.
constexpr int32_t kSharesPerThread = 8;

}  // namespace

template <class Threads>
BasicPool<Threads>::BasicPool(int32_t threads, const std::vector<Core>& cores) : threads_(threads) {
  for (Batch& batch : batches_) batch.unclaimed = std::vector<Counter>(threads);
  workers_.reserve(threads);
  try {
    for (int32_t i = 1; i < threads; ++i) {
      workers_.push_back(
          Threads::start(i < std::ssize(cores) ? cores[i] : Core(), [this, i] { work(i); }));
    }
  } catch (...) {
    stop();
    throw;
  }
}

template <class Threads>
BasicPool<Threads>::~BasicPool() {
  stop();
}

template <class Threads>
void BasicPool<Threads>::stop() {
  stopping_.store(true);
  ++posted_;
  news_.notify();
  for (auto& worker : workers_) worker.join();
}

template <class Threads>
void BasicPool<Threads>::run(int32_t most_shares, const Work& body) {
  if (most_shares <= 1 || threads_ == 1) return body(Share{});
  const auto batch =
      std::ranges::find_if(batches_, [](Batch& each) { return !each.in_use.exchange(true); });
  if (batch == batches_.end()) return body(Share{});

  batch->body = &body;
  batch->shares = most_shares < threads_
                      ? most_shares
                      : threads_ * std::min(most_shares / threads_, kSharesPerThread);
  batch->unfinished.value.store(batch->shares, std::memory_order_relaxed);
  for (int32_t i = 0; i < threads_; ++i) {
    batch->unclaimed[i].value.store(first_share(*batch, i + 1) - first_share(*batch, i),
                                    std::memory_order_release);
  }
  ++posted_;
  news_.notify();
  help(*batch, 0);
  // Only shares that are running remain. One that never ends is the watchdog's to find.
  batch->finished.wait(kCallerSpin, Instant::max(), [&] { return batch->unfinished.value == 0; });
  batch->in_use.store(false, std::memory_order_release);
}

template <class Threads>
int32_t BasicPool<Threads>::first_share(const Batch& batch, int32_t thread) const {
  return (batch.shares * thread + threads_ - 1) / threads_;
}

template <class Threads>
void BasicPool<Threads>::help(Batch& batch, int32_t thread) const {
  for (int32_t step = 0; step < threads_; ++step) {
    int32_t done = 0;
    const int32_t owner = (thread + step) % threads_;
    Atomic<int32_t>& unclaimed = batch.unclaimed[owner].value;
    while (unclaimed.load(std::memory_order_relaxed) > 0) {
      const int32_t left = unclaimed.fetch_sub(1);
      if (left <= 0) break;
      (*batch.body)({first_share(batch, owner + 1) - left, batch.shares,
                     batch.shares < threads_ ? 1 : threads_});
      ++done;
    }
    // Before looking at the others' counters, each of which is a cache miss.
    if (done > 0 && batch.unfinished.value.fetch_sub(done) == done) return batch.finished.notify();
  }
}

template <class Threads>
void BasicPool<Threads>::work(int32_t thread) {
  for (uint64_t seen = 0;;) {
    news_.wait(kWorkerSpin, Instant::max(), [&] { return posted_ != seen; });
    seen = posted_;
    if (stopping_) return;
    for (Batch& batch : batches_) {
      if (batch.in_use) help(batch, thread);
    }
  }
}

template class BasicPool<SystemThreads>;
template class BasicPool<InterleavedThreads>;

}  // namespace varve::cpu
