// The other programs on a simulated machine. They take RAM and VRAM, at once (the faults ram-taken
// and vram-taken) or in amounts that wander during a run, and they take cores, which slows the
// CPU's work.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "faults/fault.h"
#include "sim/device/hardware.h"
#include "sim/runtime/machine.h"
#include "sim/scenario/scenario.h"

namespace varve::sim {

// What follows is up to the simulated system: allocations fail, files are paged out, or on Windows
// VRAM spills and turns slow.
class Neighbour {
 public:
  Neighbour(Machine& machine, Hardware& hardware, const Profile& profile, const Scenario& scenario);

  // For vram-taken and ram-taken.
  void take(const faults::Fault& fault);
  // Also ends the wandering.
  void give_all_back();
  bool is_memory_short(const faults::Trigger& trigger) const;
  // What others hold beyond the profile's figures; VRAM of the first GPU.
  uint64_t ram_bytes() const;
  uint64_t vram_bytes() const { return vram_bytes_.empty() ? 0 : vram_bytes_.front(); }
  // For a new server: varve's earlier processes may have used up the RAM that was left.
  void leave_last_pages();

 private:
  struct Loan {
    int32_t gpu = 0;
    uint64_t vram_bytes = 0;
    uint64_t ram_bytes = 0;
  };

  void wander(uint64_t step);
  void change_use(Random& random);
  uint64_t lend_ram(uint64_t wanted_bytes, uint64_t left_bytes);
  uint64_t lend_vram(int32_t gpu, uint64_t bytes);
  uint64_t free_vram_bytes(int32_t gpu) const;
  void give_back(uint64_t number);
  void set_vram_use(int32_t gpu, uint64_t bytes);

  Machine& machine_;
  Hardware& hardware_;
  std::vector<GpuProfile> gpus_;
  std::vector<uint64_t> vram_bytes_;  // by GPU
  std::map<uint64_t, Loan> loans_;
  uint64_t loans_made_ = 0;

  Timing timing_;
  Variation variation_;
  std::vector<uint64_t> wandering_loans_;
  double cpu_share_ = 0;
  bool has_left_ = false;
};

}  // namespace varve::sim
