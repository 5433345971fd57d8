#include "engine/seam/cpu/signal.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace varve::cpu {

void Signal::notify() {
  ++notices_;
  if (sleepers_ > 0) ::syscall(SYS_futex, &notices_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

bool Signal::sleep(uint32_t seen, Instant deadline) {
  const Instant now = posix::monotonic_now();
  if (now >= deadline) return false;
  const Duration left = deadline - now;
  const timespec limit = {left / 1s, (left % 1s).count()};
  ++sleepers_;
  ::syscall(SYS_futex, &notices_, FUTEX_WAIT_PRIVATE, seen, &limit);
  --sleepers_;
  return true;
}

}  // namespace varve::cpu
