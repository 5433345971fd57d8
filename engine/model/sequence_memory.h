#pragma once

#include <cstdint>

#include "kernels/ops/indexer.h"

namespace varve {

// Lays out a page: all that grows with the context, for `page_tokens` positions of every layer.
class KvPages {
 public:
  // `whole` has its pool, page table and page_bytes empty while a model is only measured.
  explicit KvPages(const ops::KvLayer& whole) : whole_(whole) {}

  ops::KvLayer add_attention_layer(int32_t kv_heads, int32_t head_size);
  ops::BlockKeys add_block_keys(int32_t head_size, int32_t block_tokens);

  int32_t page_tokens() const { return whole_.page_tokens; }
  uint64_t used_bytes() const { return used_bytes_; }

 private:
  ops::KvLayer add_heads(ops::KvType type, uint64_t count, int32_t kv_heads, int32_t head_size);

  ops::KvLayer whole_;
  uint64_t used_bytes_ = 0;
};

// Lays out a slot's recurrent state: one range, which a sequence's first token ignores.
class SlotStates {
 public:
  SlotStates() = default;
  SlotStates(Out<std::byte> pool, uint64_t slot_bytes) : pool_(pool), slot_bytes_(slot_bytes) {}

  // Returns the offset within each slot.
  uint64_t add_bytes(uint64_t bytes);

  Out<std::byte> pool() const { return pool_; }
  uint64_t slot_bytes() const { return slot_bytes_; }
  uint64_t used_bytes() const { return used_bytes_; }

 private:
  Out<std::byte> pool_;
  uint64_t slot_bytes_ = 0;
  uint64_t used_bytes_ = 0;
};

}  // namespace varve
