#pragma once

#include "engine/experts/buffers.h"
#include "engine/experts/host_experts.h"
#include "engine/experts/sharing.h"

namespace varve::experts {

// What decides which missing experts the GPU fetches over PCIe, and which the CPU computes.
struct MissCostTable {
  ops::MissCosts one_row;  // whose few misses the CPU has mostly read ahead
  ops::MissCosts more_rows;
};

// Of a measured one, whose costs are nanoseconds.
std::string to_string(const MissCostTable& miss_costs);

// Times the real operations on experts of the pinned layers, of which there is at least one.
Result<MissCostTable> measure_miss_costs(const Surroundings& around, const Buffers& buffers,
                                         const HostExperts& home, const RunProgram& run);
// Likewise. It writes to the ring, so it comes before the cache borrows that.
Result<SharingCosts> measure_sharing(const Surroundings& around, const Buffers& buffers,
                                     const HostExperts& home, const RunProgram& run);

}  // namespace varve::experts
