#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace varve {

inline constexpr uint64_t kMiB = uint64_t{1} << 20;
inline constexpr uint64_t kGiB = uint64_t{1} << 30;

// Page-aligned memory: anonymous, shared or a file's. The destructor unmaps it.
class Mapping {
 public:
  virtual ~Mapping() = default;
  virtual std::span<std::byte> bytes() const noexcept = 0;
};

// Zeroed memory that a parent holds and hands to each child, so that it outlives them.
class SharedMemory : public Mapping {};

struct MemoryReading {
  uint64_t total_bytes = 0;
  uint64_t available_bytes = 0;
};

// How long some task of the whole machine has waited for each resource since it was booted. All 0
// where the system does not tell.
struct Pressure {
  uint64_t cpu_wait_us = 0;
  uint64_t memory_wait_us = 0;  // for pages that had been evicted, or for room to be made
  uint64_t disk_wait_us = 0;
};

}  // namespace varve
