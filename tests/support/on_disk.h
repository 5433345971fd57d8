#pragma once

#include <functional>

#include "sim/runtime/machine.h"
#include "tests/support/results.h"

namespace varve {

// Runs `body` on a simulated disk.
inline void on_disk(const std::function<void(FileSystem&)>& body,
                    uint64_t disk_bytes = 1024 * kGiB) {
  sim::Machine machine({.disk_bytes = disk_bytes});
  const auto program = [&](Runtime& runtime, sim::Process&) {
    body(runtime.files());
    return 0;
  };
  EXPECT_TRUE(machine.run_until_exit(machine.start("test", sim::Tasking::threads, program)));
  for (const sim::Violation& violation : machine.scheduler().violations()) {
    ADD_FAILURE() << violation.detail;
  }
}

}  // namespace varve
