#pragma once

#include "engine/experts/buffers.h"
#include "engine/experts/host_experts.h"
#include "engine/experts/sharing.h"

namespace varve::experts {

// What an uncached expert costs over PCIe and on the CPU, which decides where it is computed.
struct MissCostTable {
  ops::MissCosts one_row;  // whose few misses the CPU has mostly read ahead
  ops::MissCosts more_rows;
};

// For a measured table, whose costs are in nanoseconds.
std::string to_string(const MissCostTable& miss_costs);

// Times the real operations on experts of the pinned layers, of which there is at least one.
Result<MissCostTable> measure_miss_costs(const Surroundings& around, const Buffers& buffers,
                                         const HostExperts& home, const RunProgram& run);
// The same for prompt chunks. It writes to the ring buffer, so it must run before the expert cache
// borrows that memory.
Result<SharingCosts> measure_sharing(const Surroundings& around, const Buffers& buffers,
                                     const HostExperts& home, const RunProgram& run);

}  // namespace varve::experts
