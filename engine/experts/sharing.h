#pragma once

#include <cstdint>
#include <vector>

namespace varve::experts {

// The seconds that one byte of an uncached expert costs in a prompt chunk.
struct SharingCosts {
  double streaming = 0;
  double cpu_reading = 0;
  double cpu_token = 0;   // for each token, when there are enough that reading is not the limit
  double contention = 0;  // the share of the CPU's reading time for which RAM fails the link
};

// A missing expert, and how many of a chunk's tokens are expected to choose it.
struct Miss {
  int32_t expert = 0;
  double tokens = 0;
};

// Chooses which of a layer's uncached experts the CPU computes; the others are copied to the GPU.
// Copying an expert over PCIe costs the same however many tokens use it, while CPU time grows with
// each token. So the CPU takes the least likely experts, as many as make the layer finish soonest.
std::vector<int32_t> leave_to_cpu(std::vector<Miss> misses, const SharingCosts& costs);

}  // namespace varve::experts
