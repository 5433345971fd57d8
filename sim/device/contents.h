#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/seam/memory.h"
#include "sim/device/hardware.h"

namespace varve::sim {

// The bytes behind a buffer. In shape mode only the pages that the host has written, and copies of
// them, hold anything; the rest read as zeros and cost nothing. So positions, tables and flags
// travel as they do in earnest, while weights and activations do not.
class Contents {
 public:
  // Poisoned, as far as that is cheap.
  Contents(DeviceMode mode, MemoryKind kind, uint64_t bytes);
  // Somebody else's memory, which `mapping`, if given, keeps.
  Contents(DeviceMode mode, std::span<std::byte> memory, std::unique_ptr<Mapping> mapping);

  std::span<std::byte> bytes() const { return bytes_; }
  // To be called for every write but the next two.
  void note_written(uint64_t begin, uint64_t end);
  void zero(uint64_t begin, uint64_t end);
  void copy_from(const Contents& source, uint64_t source_begin, uint64_t begin, uint64_t end);

 private:
  template <class Visit>
  void for_each_held_range(uint64_t begin, uint64_t end, Visit visit) const;

  bool sparse_;
  std::unique_ptr<Mapping> storage_;
  std::span<std::byte> bytes_;
  std::vector<uint8_t> held_;  // if sparse: 1 for each page that is held, up to the last
};

}  // namespace varve::sim
