#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace varve::sim {

// Zeroed, page-aligned memory of the simulator's own, which costs nothing until it is touched.
class Pages {
 public:
  explicit Pages(uint64_t size = 0) { resize(size); }
  explicit Pages(std::span<const std::byte> contents);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  // May move the contents.
  void resize(uint64_t size);
  std::span<std::byte> bytes() const { return {data_, size_}; }

 private:
  std::byte* data_ = nullptr;
  uint64_t size_ = 0;
  uint64_t capacity_ = 0;
};

}  // namespace varve::sim
