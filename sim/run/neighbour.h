#pragma once

#include <cstdint>
#include <map>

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

 private:
  struct Loan {
    uint64_t vram_bytes = 0;
    uint64_t ram_bytes = 0;
  };

  uint64_t free_vram_bytes() const;
  void give_back(uint64_t number);
  void set_vram_use(uint64_t bytes);

  Machine& machine_;
  Hardware& hardware_;
  std::optional<GpuProfile> gpu_;
  uint64_t vram_bytes_ = 0;
  std::map<uint64_t, Loan> loans_;
  uint64_t loans_made_ = 0;
};

}  // namespace varve::sim
