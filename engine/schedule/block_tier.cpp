#include "engine/schedule/block_tier.h"

#include <algorithm>

#include "engine/seam/status.h"

namespace varve::schedule {

BlockTier::BlockTier(int32_t capacity) : capacity_(capacity) {}

bool BlockTier::has(const cache::BlockKey& key) const {
  const auto found = entries_.find(key);
  return found != entries_.end() && found->second.ready;
}

BlockTier::Entry* BlockTier::find(const cache::BlockKey& key) {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : &found->second;
}

std::vector<cache::BlockKey> BlockTier::used_between(uint64_t first, uint64_t last) const {
  std::vector<cache::BlockKey> keys;
  const Rank before_all{first, {{INT32_MAX}}};
  for (auto rank = eviction_order_.lower_bound(before_all);
       rank != eviction_order_.end() && rank->last_use <= last; ++rank) {
    keys.push_back(rank->key);
  }
  return keys;
}

void BlockTier::touch(const cache::BlockKey& key, uint64_t use) {
  Entry* entry = find(key);
  if (entry == nullptr || entry->last_use == use) return;
  auto node = eviction_order_.extract({entry->last_use, key});
  node.value().last_use = entry->last_use = use;
  eviction_order_.insert(std::move(node));
}

std::optional<BlockTier::Placement> BlockTier::insert(const cache::BlockKey& key, uint64_t use) {
  VARVE_CHECK(!entries_.contains(key));
  Placement placement;
  if (std::ssize(entries_) == capacity_) {
    const auto victim = std::ranges::find_if(
        eviction_order_, [&](const Rank& rank) { return !entries_.at(rank.key).busy; });
    if (victim == eviction_order_.end() || victim->last_use >= use) return std::nullopt;
    placement.evicted = victim->key;
    erase(*placement.evicted);
  }
  placement.block = freed_.empty() ? never_used_from_++ : freed_.extract(freed_.begin()).value();
  add(key, placement.block, use);
  return placement;
}

void BlockTier::recover(const std::vector<cache::StoredBlock>& blocks) {
  for (const cache::StoredBlock& stored : blocks) {
    while (never_used_from_ <= stored.block) freed_.insert(never_used_from_++);
    if (entries_.contains(stored.key)) continue;
    freed_.erase(stored.block);
    add(stored.key, stored.block, 0);
  }
}

void BlockTier::erase(const cache::BlockKey& key) {
  const auto node = entries_.extract(key);
  // The disk may be reading or writing a busy block.
  VARVE_CHECK(!node.empty() && !node.mapped().busy);
  const Entry& entry = node.mapped();
  eviction_order_.erase({entry.last_use, key});
  freed_.insert(entry.block);
}

void BlockTier::add(const cache::BlockKey& key, int32_t block, uint64_t use) {
  VARVE_CHECK(block < capacity_);
  entries_[key] = {block, use};
  eviction_order_.insert({use, key});
}

}  // namespace varve::schedule
