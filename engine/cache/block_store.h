// Storage for the conversation cache, which keeps the KV and recurrent state of earlier prompts so
// that a request can resume from a prefix. This folder holds the bytes; schedule/cache_index.h
// decides what is kept, and conversation_cache.h does the copies. Start with keys.h.
//
// The server owns the shared memory behind BlockStore, the RAM tier. A DiskTask owns the disk
// tier's files (block_files.h) and its own thread. WeightFiles makes sure that no block is used
// with other weights than those that computed it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/cache/hash.h"
#include "engine/cache/keys.h"

namespace varve::cache {

struct DailyWrites {
  int64_t day = 0;
  uint64_t bytes = 0;
};

// The cache's RAM tier: blocks in memory that the server holds, so that they outlive an engine. A
// block is retracted before it is written and published after, so an engine that dies at any moment
// leaves only whole blocks behind.
class BlockStore {
 public:
  // Empties the memory if it holds blocks of another identity.
  BlockStore(std::span<std::byte> memory, Hash identity, uint64_t block_bytes);

  // How much of the memory no engine has used yet, and so takes no RAM.
  static uint64_t untouched_bytes(std::span<std::byte> memory);

  int32_t blocks() const { return blocks_; }
  uint64_t block_bytes() const { return block_bytes_; }
  uint64_t offset_of(int32_t block) const { return data_offset_ + block * block_bytes_; }
  std::span<std::byte> bytes_of(int32_t block) const {
    return memory_.subspan(offset_of(block), block_bytes_);
  }

  std::vector<StoredBlock> published() const;
  bool holds(const StoredBlock& stored) const;
  void retract(int32_t block);
  void publish(const StoredBlock& stored);
  // It is kept here so that a new engine does not start it afresh. The store must have blocks.
  DailyWrites& daily_writes() const;

 private:
  struct Header;
  struct Entry;

  Header& header() const;
  Entry& entry(int32_t block) const;

  std::span<std::byte> memory_;
  uint64_t block_bytes_;
  int32_t blocks_ = 0;
  uint64_t data_offset_ = 0;
};

}  // namespace varve::cache
