#include "sim/runtime/pages.h"

#include <sys/mman.h>

#include <algorithm>

#include "engine/runtime/status.h"

namespace varve::sim {

Pages::Pages(std::span<const std::byte> contents) : Pages(contents.size()) {
  std::ranges::copy(contents, data_);
}

Pages::Pages(std::unique_ptr<Mapping> borrowed)
    : data_(borrowed->bytes().data()),
      size_(borrowed->bytes().size()),
      borrowed_(std::move(borrowed)) {}

Pages::~Pages() {
  if (capacity_ > 0) munmap(data_, capacity_);
}

void Pages::resize(uint64_t size) {
  if (size < size_) std::fill(data_ + size, data_ + size_, std::byte{0});
  size_ = size;
  if (size <= capacity_) return;
  const uint64_t capacity = std::max(size, 2 * capacity_);
  void* moved = data_ == nullptr ? mmap(nullptr, capacity, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                                 : mremap(data_, capacity_, capacity, MREMAP_MAYMOVE);
  VARVE_CHECK(moved != MAP_FAILED);
  data_ = static_cast<std::byte*>(moved);
  capacity_ = capacity;
}

}  // namespace varve::sim
