#pragma once

#include <list>
#include <memory>

#include "server/pictures/file.h"

namespace varve::pictures {

// Decoded pictures, by their files' hashes: those that requests hold, and the latest others, since
// an agent sends its pictures again with every turn. Owners share none.
class PixelCache {
 public:
  using Pixels = std::shared_ptr<const std::vector<uint8_t>>;

  struct Limits {
    uint64_t kept_bytes = uint64_t{256} << 20;  // beyond this, only what requests hold stays
    uint64_t most_bytes = uint64_t{1} << 30;
  };

  PixelCache() = default;
  explicit PixelCache(Limits limits) : limits_(limits) {}

  // Null if it is not there.
  Pixels find(const std::string& owner, const File& file);
  // `overloaded` if requests hold too much already.
  Result<Pixels> add(const std::string& owner, const File& file, std::vector<uint8_t> decoded);

 private:
  struct Entry {
    uint64_t hash_low = 0;
    uint64_t hash_high = 0;
    Pixels pixels;
    std::string owner;
  };

  Limits limits_;
  std::list<Entry> entries_;  // the least recently used first
  uint64_t bytes_ = 0;
};

}  // namespace varve::pictures
