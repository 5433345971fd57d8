#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// The engine's figures for the status routes. They lie in the progress block, so reading them
// never waits for the engine.
namespace varve::wire {

struct Gauges {
  // All 0 on the CPU.
  uint64_t vram_total_bytes = 0;
  uint64_t vram_free_bytes = 0;
  uint64_t vram_used_bytes = 0;  // by varve's ledger
  // All 0 unless experts are in tiers.
  uint64_t experts = 0;
  uint64_t cached_experts = 0;
  uint64_t expert_choices = 0;  // in decode steps, since the engine started
  uint64_t expert_hits = 0;
  uint64_t expert_fetches = 0;  // misses that the GPU read over PCIe, and not the CPU from RAM
};

void write_gauges(std::span<std::byte> shared, const Gauges& gauges);
// Fields are read one by one, so they may be of different moments.
Gauges read_gauges(std::span<std::byte> shared);

}  // namespace varve::wire
