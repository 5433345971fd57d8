#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/cache/keys.h"

namespace varve::cache {

struct Hash {
  uint64_t low = 0;
  uint64_t high = 0;

  bool operator==(const Hash&) const = default;
};

// XXH3 of `before`'s 16 bytes and then `bytes`. Saved conversations depend on it.
Hash extend(Hash before, std::span<const std::byte> bytes);

// Of a block on disk. It covers the key, so that one block is not taken for another.
Hash checksum_of(const BlockKey& key, std::span<const std::byte> block);

// Of something that holds only for the weights with this digest.
inline Hash with_weights(Hash hash, Hash weights) {
  return extend(hash, std::as_bytes(std::span(&weights, 1)));
}

// Half of its SHA-256. XXH3 can be run backwards, and this cannot.
Hash seal(Hash hash);

}  // namespace varve::cache
