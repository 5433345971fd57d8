#pragma once

#include <memory>

#include "engine/seam/memory.h"
#include "sim/runtime/process.h"

namespace varve::sim {

// Both count against the machine's RAM at once, touched or not. See MachineSpec for `sparse`.
Result<std::unique_ptr<Mapping>> allocate(Process& process, uint64_t bytes);
Result<std::unique_ptr<SharedMemory>> create_shared_memory(Process& process, uint64_t bytes,
                                                           bool sparse);

// Another process's view of what create_shared_memory made. Once a process has died, what its
// destructors write there is seen by nobody else.
std::unique_ptr<Mapping> map_shared_memory(Process& process, const SharedMemory& memory);

}  // namespace varve::sim
