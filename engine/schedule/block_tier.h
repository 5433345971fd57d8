#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "engine/cache/keys.h"
#include "engine/protocol/schema.h"

namespace varve::schedule {

// Which blocks one tier of the conversation cache holds. Eviction is LRU. Among blocks that were
// last used together, the one furthest into the conversation goes first, since a prefix is useful
// without its end but not without its beginning.
class BlockTier {
 public:
  struct Entry {
    int32_t block = 0;
    uint64_t last_use = 0;
    bool ready = true;  // false while it is being filled
    bool busy = false;  // the disk is using it, so it stays
  };
  struct Placement {
    int32_t block = 0;
    std::optional<cache::BlockKey> evicted;
  };

  explicit BlockTier(int32_t capacity);

  bool has(const cache::BlockKey& key) const;
  Entry* find(const cache::BlockKey& key);
  const std::map<cache::BlockKey, Entry>& entries() const { return entries_; }

  // By their last use; both ends count.
  std::vector<cache::BlockKey> used_between(uint64_t first, uint64_t last) const;

  void touch(const cache::BlockKey& key, uint64_t use);
  // Nothing if every block is busy or was used as recently.
  std::optional<Placement> insert(const cache::BlockKey& key, uint64_t use);
  // What an earlier engine left, into an empty tier.
  void recover(const std::vector<cache::StoredBlock>& blocks);
  void erase(const cache::BlockKey& key);

 private:
  template <class>
  friend struct wire::Schema;

  struct Rank {
    uint64_t last_use = 0;
    cache::BlockKey key;

    bool operator<(const Rank& other) const {
      return last_use != other.last_use ? last_use < other.last_use : other.key < key;
    }
  };

  void add(const cache::BlockKey& key, int32_t block, uint64_t use);

  int32_t capacity_;
  std::map<cache::BlockKey, Entry> entries_;
  std::set<Rank> eviction_order_;
  // Low blocks are used first, so that the rest of the store takes no memory.
  std::set<int32_t> freed_;
  int32_t never_used_from_ = 0;
};

}  // namespace varve::schedule
