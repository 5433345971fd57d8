#pragma once

#include <cstdint>

#include "engine/seam/status.h"
#include "kernels/region.h"

namespace varve {

// A bump allocator that cuts one buffer into regions. Without a buffer it only counts, so the code
// that lays memory out is also the code that says how much is needed.
class Carver {
 public:
  static constexpr uint64_t kAlignment = 256;

  Carver() = default;
  explicit Carver(Out<std::byte> buffer) : buffer_(buffer) {}

  template <class T>
  Out<T> take(uint64_t count) {
    const uint64_t offset = used_bytes_;
    used_bytes_ += (count * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
    if (buffer_.empty()) return {nullptr, count};
    VARVE_CHECK(used_bytes_ <= buffer_.count);
    return buffer_.slice(offset, count * sizeof(T)).template as<T>();
  }

  uint64_t used_bytes() const { return used_bytes_; }

 private:
  Out<std::byte> buffer_;
  uint64_t used_bytes_ = 0;
};

}  // namespace varve
