#pragma once

#include "kernels/cpu/routines.h"

namespace varve::cpu {

enum class KvPart { keys, values };

// One head's keys or values in one slot: a vector for each position.
class CachedVectors {
 public:
  // A vector may stand for a block of tokens, a power of two; indices then count blocks.
  CachedVectors(const ops::KvLayer& kv, int32_t slot, KvPart part, int32_t head,
                int32_t block_tokens = 1);

  void store(int32_t index, const float* values, const Routines& routines) const;
  // Makes `tile` the vectors with these indices, of which there are at most kTileTokens.
  void gather(std::span<const int32_t> indices, CacheTile& tile) const;

 private:
  std::byte* page_of(int32_t index) const {
    return kv_.pool.data + pages_[index >> page_shift_] * kv_.page_bytes;
  }
  std::byte* vector_in(std::byte* page, int32_t index) const {
    return page + vectors_offset_ + (index & index_mask_) * vector_bytes_;
  }
  float* scales_in(std::byte* page, int32_t index) const {
    return reinterpret_cast<float*>(page + scales_offset_ + (index & index_mask_) * scale_bytes_);
  }

  const ops::KvLayer& kv_;
  const int32_t* pages_;
  int32_t page_shift_;
  int32_t index_mask_;
  uint64_t scale_bytes_;
  uint64_t vector_bytes_;
  uint64_t vectors_offset_;
  uint64_t scales_offset_;
};

void prefetch(const CacheTile& tile);

}  // namespace varve::cpu
