#include "engine/seam/cpu/signal.h"

namespace varve::cpu {

template <class Threads>
void BasicSignal<Threads>::notify() {
  ++notices_;
  if (sleepers_ > 0) Threads::wake_all(notices_);
}

template <class Threads>
bool BasicSignal<Threads>::sleep(uint32_t seen, Instant deadline) {
  const Instant now = Threads::now();
  if (now >= deadline) return false;
  ++sleepers_;
  Threads::sleep(notices_, seen, deadline - now);
  --sleepers_;
  return true;
}

template class BasicSignal<SystemThreads>;
template class BasicSignal<InterleavedThreads>;

}  // namespace varve::cpu
