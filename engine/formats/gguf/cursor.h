#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/seam/files.h"

namespace varve::gguf {

// Reads a file's header from front to back, through a buffer. The first failure sticks and later
// reads give zeros, so a caller checks status() once for each item.
class Cursor {
 public:
  Cursor(File& file, uint64_t file_bytes) : file_(file), file_bytes_(file_bytes) {}

  void read(std::span<std::byte> into);
  template <class T>
  T scalar() {
    T value{};
    read(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }
  std::string text();
  // The number of items that follow, each of at least `item_bytes`; 0 if they cannot be there.
  uint64_t count(std::string_view items, uint64_t item_bytes, uint64_t limit);

  void fail(Error error);
  const Status& status() const { return status_; }
  uint64_t position() const { return position_; }

 private:
  bool has_room(uint64_t bytes);

  File& file_;
  uint64_t file_bytes_;
  uint64_t position_ = 0;
  std::vector<std::byte> buffer_;
  std::span<const std::byte> unread_;
  Status status_;
};

}  // namespace varve::gguf
