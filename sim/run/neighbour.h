#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "faults/fault.h"
#include "sim/device/hardware.h"
#include "sim/runtime/machine.h"

namespace varve::sim {

// Another program on the machine, which takes memory. What follows is up to the simulated system:
// allocations fail, files are paged out, or on Windows VRAM spills and turns slow.
class Neighbour {
 public:
  Neighbour(Machine& machine, Hardware& hardware, const Profile& profile);

  // For vram-taken and ram-taken.
  void take(const faults::Fault& fault);
  void give_all_back();
  // For a new server: varve's earlier processes may have used up the RAM that was left.
  void leave_last_pages();

 private:
  struct Loan {
    int32_t gpu = 0;
    uint64_t vram_bytes = 0;
    uint64_t ram_bytes = 0;
  };

  uint64_t free_vram_bytes(int32_t gpu) const;
  void give_back(uint64_t number);
  void set_vram_use(int32_t gpu, uint64_t bytes);

  Machine& machine_;
  Hardware& hardware_;
  std::vector<GpuProfile> gpus_;
  std::vector<uint64_t> vram_bytes_;  // by GPU
  std::map<uint64_t, Loan> loans_;
  uint64_t loans_made_ = 0;
};

}  // namespace varve::sim
