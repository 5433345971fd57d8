#pragma once

#include <cstdint>
#include <string_view>

namespace varve {

// A stream of numbers that is the same on every platform (SplitMix64). Streams are derived by
// purpose and entity, so that one more draw from one stream leaves the others as they were.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  [[nodiscard]] Random derive(std::string_view purpose, uint64_t entity = 0) const {
    uint64_t key = mix(state_);
    for (const char letter : purpose) key = mix(key + static_cast<unsigned char>(letter));
    return Random(mix(key ^ mix(entity)));
  }

  uint64_t next() { return mix(state_ += 0x9E3779B97F4A7C15); }
  // 0 to bound - 1.
  uint64_t below(uint64_t bound) {
    return static_cast<uint64_t>((static_cast<__uint128_t>(next()) * bound) >> 64);
  }
  // Both ends included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(below(static_cast<uint64_t>(high - low) + 1));
  }
  // In [0, 1).
  double unit() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  bool chance(double probability) { return unit() < probability; }

  static uint64_t mix(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
    return value ^ (value >> 31);
  }

 private:
  uint64_t state_;
};

}  // namespace varve
