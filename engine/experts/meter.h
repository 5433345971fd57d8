#pragma once

#include <vector>

#include "engine/experts/cache_policy.h"
#include "engine/model/program.h"
#include "engine/model/staged.h"
#include "engine/seam/device.h"

namespace varve::experts {

// The routers' choices since the start.
struct Usage {
  std::vector<uint64_t> choices;  // by expert, in both passes
  uint64_t decode_choices = 0;
  uint64_t decode_hits = 0;     // those of an expert that was in VRAM
  uint64_t decode_on_host = 0;  // those that the CPU computed; the rest crossed PCIe
};

// Reads back how often the routers chose each expert, without making a step wait for that.
class Meter {
 public:
  Meter(Device& device, Staged<uint32_t> totals, Out<uint32_t> host_tally,
        uint64_t choices_per_token);

  // Has a step read the totals before it routes. From that step on, `table` is the device's.
  void request(Program& program, const std::vector<ops::CachedExpert>& table);
  bool is_requested() const { return requested_; }
  // Once that step is over: tells the policy what was chosen since the last time.
  void collect(CachePolicy& policy);

  const Usage& usage() const { return usage_; }

 private:
  Device& device_;
  Staged<uint32_t> totals_;
  Out<uint32_t> host_tally_;
  uint32_t tally_at_request_ = 0;
  uint32_t counted_tally_ = 0;
  uint64_t choices_per_token_;
  bool requested_ = false;
  std::vector<uint32_t> counted_;
  std::vector<ops::CachedExpert> earlier_table_;  // under which the requested totals grew
  std::vector<ops::CachedExpert> table_;
  Usage usage_;
};

}  // namespace varve::experts
