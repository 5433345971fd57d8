#pragma once

#include <compare>
#include <cstdint>

namespace varve::cache {

// Identifies a prefix of a token sequence: its length, and a 128-bit hash of its tokens and of the
// model.
struct Mark {
  int32_t position = 0;
  uint64_t hash_low = 0;
  uint64_t hash_high = 0;

  auto operator<=>(const Mark&) const = default;
};

// The cache holds blocks of one size, that of a KV page. Part 0 of a prefix is the KV page in which
// its last token lies, valid up to that token. Parts from 1 on are the pieces of the recurrent
// state after that token.
struct BlockKey {
  Mark mark;
  int32_t part = 0;

  auto operator<=>(const BlockKey&) const = default;
};

struct StoredBlock {
  BlockKey key;
  int32_t block = 0;  // where it lies in the store
};

}  // namespace varve::cache
