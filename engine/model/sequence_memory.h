#pragma once

#include <cstdint>

#include "engine/model/carver.h"
#include "kernels/ops/indexer.h"
#include "kernels/ops/kv_streaming.h"

namespace varve {

// The device memory into which a streamed layer is fetched (see ops::FetchKv). Empty if the layer
// is not streamed.
struct KvWindow {
  Out<std::byte> pages;
  Out<uint32_t> tags;
  // A prefill needs a layer's whole context, and takes the windows of all layers for it.
  Out<std::byte> for_prefill;
  Out<std::byte> all_tags;
  int32_t block_tokens = 0;
};

// Lays out a page: all that grows with the context, for `page_tokens` positions of every layer. The
// keys and values of sparse layers have a pool of their own, which can be streamed.
class KvPages {
 public:
  struct Sparse {
    Out<std::byte> pool;
    uint64_t page_bytes = 0;
    int32_t resident_tokens = 0;  // of each layer's window; 0 if the pool is on the device
    Out<std::byte> windows;
    Out<std::byte> tags;
  };

  // Regions and sizes of pages are empty while a model is only measured.
  KvPages(const ops::KvLayer& whole, const Sparse& sparse)
      : whole_(whole), sparse_(sparse), windows_(sparse.windows), tags_(sparse.tags) {}

  ops::KvLayer add_attention_layer(int32_t kv_heads, int32_t head_size);
  ops::KvLayer add_sparse_layer(int32_t kv_heads, int32_t head_size);
  KvWindow add_window(const ops::KvLayer& sparse_layer, int32_t block_tokens);
  ops::BlockKeys add_block_keys(int32_t head_size, int32_t block_tokens);

  int32_t page_tokens() const { return whole_.page_tokens; }
  // Of a page, in both pools and in the sparse one.
  uint64_t used_bytes() const { return used_bytes_ + sparse_bytes_; }
  uint64_t sparse_bytes() const { return sparse_bytes_; }
  uint64_t window_bytes() const;
  uint64_t tag_bytes() const { return tags_.used_bytes(); }

 private:
  ops::KvLayer add_heads(ops::KvType type, uint64_t count, int32_t kv_heads, int32_t head_size);

  ops::KvLayer whole_;
  Sparse sparse_;
  Carver windows_;
  Carver tags_;
  uint64_t used_bytes_ = 0;
  uint64_t sparse_bytes_ = 0;
  uint64_t prefill_bytes_ = 0;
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
