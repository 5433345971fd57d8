#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "engine/seam/memory.h"

namespace varve::sim {

// Zeroed, page-aligned memory of the simulator's own. A large one costs nothing until it is
// touched.
class Pages {
 public:
  explicit Pages(uint64_t size = 0) { resize(size); }
  explicit Pages(std::span<const std::byte> contents);
  // A real file's pages, which can be neither written nor resized. Nothing computes with them, so
  // they count as a hole.
  explicit Pages(std::unique_ptr<Mapping> borrowed);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  // May move the contents.
  void resize(uint64_t size);
  std::span<std::byte> bytes() const { return {data_, size_}; }

  // Where the hole at a file's end begins. Whoever writes beyond it moves it.
  uint64_t data_end = 0;

 private:
  void release();

  std::byte* data_ = nullptr;
  uint64_t size_ = 0;
  uint64_t capacity_ = 0;
  std::unique_ptr<Mapping> borrowed_;
};

}  // namespace varve::sim
