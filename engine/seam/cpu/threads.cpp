#include "engine/seam/cpu/threads.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace varve::cpu {

constinit thread_local Interleaver* InterleavedThreads::interleaver = nullptr;

std::thread SystemThreads::start(const Core& core, std::function<void()> body) {
  return std::thread([core, body = std::move(body)] {
    if (!core.empty()) pin_to(core);
    body();
  });
}

void SystemThreads::sleep(Atomic<uint32_t>& word, uint32_t seen, Duration limit) {
  const timespec time = {limit / 1s, (limit % 1s).count()};
  ::syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, seen, &time);
}

void SystemThreads::wake_all(Atomic<uint32_t>& word) {
  ::syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

}  // namespace varve::cpu
