#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/execute/lanes.h"
#include "engine/execute/memory_plan.h"

namespace varve {

// The memory of a device's sequences: KV pages and recurrent states. A page has two ranges: the
// keys and values of sparse layers, which lie in pinned RAM if they are streamed, and the rest.
class KvPool {
 public:
  using Take = std::function<Result<Out<std::byte>>(MemoryKind, uint64_t, std::string_view)>;

  // Takes the memory, and says in `memory` where it is.
  // If it is pinned RAM that is lacking, the error has the reason kKvNotPinned.
  Status allocate(const MemoryPlan& plan, const Take& take, Assembly::Memory& memory);

  // Both ranges, empty or not, in the order in which a block of the conversation cache holds them.
  std::vector<Out<std::byte>> page(int32_t index) const;
  Out<std::byte> state(int32_t slot) const;
  bool holds(In<std::byte> piece) const;
  // The device memory that a sequence in the first slot and the first pages never needs.
  std::vector<Out<std::byte>> spare(const MemoryPlan& plan) const;
  // Shortens the regions by which operations name the KV and state pools, so that they leave out
  // the ends that are lent to the expert cache.
  static void keep_out_of(std::span<const Out<std::byte>> lent, Program& program);

  // Copies that all go into the pool, or all out of it. If there is a CPU lane, its threads read
  // and write the other ends, and reach the device through `bounce`, which is pinned.
  Status copy(std::span<const ops::Copy> copies, Out<std::byte> bounce, Lanes& lanes) const;

 private:
  Footprint bytes_;
  bool streams_ = false;
  Out<std::byte> pages_;
  Out<std::byte> sparse_pages_;
  Out<std::byte> states_;
};

}  // namespace varve
