#pragma once

#include <cstdint>
#include <string_view>

#include "engine/seam/status.h"

namespace varve::sim {

struct SeedRange {
  uint64_t first = 1;
  uint64_t count = 1;
};

// One of several machines that share a list of jobs, taking turns.
struct Shard {
  uint64_t index = 0;  // from 0; users count from 1
  uint64_t of = 1;

  uint64_t share_of(uint64_t jobs) const { return jobs / of + (index < jobs % of ? 1 : 0); }
  uint64_t job(uint64_t own_index) const { return own_index * of + index; }
};

Result<SeedRange> parse_seed(std::string_view text);   // "7"
Result<SeedRange> parse_seeds(std::string_view text);  // "1..1000", both included
Result<Shard> parse_shard(std::string_view text);      // "2/4"

}  // namespace varve::sim
