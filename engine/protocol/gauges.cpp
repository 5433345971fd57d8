#include "engine/protocol/gauges.h"

#include <array>
#include <atomic>
#include <bit>

#include "engine/seam/status.h"

namespace varve::wire {
namespace {

constexpr size_t kGaugesOffset = 2048;
using GaugeWords = std::array<uint64_t, sizeof(Gauges) / sizeof(uint64_t)>;

std::atomic<uint64_t>* gauges_in(std::span<std::byte> shared) {
  VARVE_CHECK(shared.size() >= kGaugesOffset + sizeof(Gauges));
  return reinterpret_cast<std::atomic<uint64_t>*>(shared.data() + kGaugesOffset);
}

}  // namespace

void write_gauges(std::span<std::byte> shared, const Gauges& gauges) {
  std::atomic<uint64_t>* stored = gauges_in(shared);
  for (const uint64_t word : std::bit_cast<GaugeWords>(gauges)) {
    (stored++)->store(word, std::memory_order_relaxed);
  }
}

Gauges read_gauges(std::span<std::byte> shared) {
  const std::atomic<uint64_t>* stored = gauges_in(shared);
  GaugeWords words;
  for (uint64_t& word : words) word = (stored++)->load(std::memory_order_relaxed);
  return std::bit_cast<Gauges>(words);
}

}  // namespace varve::wire
