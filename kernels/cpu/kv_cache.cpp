// Finding and storing keys and values in the paged cache (ops::KvLayer has its layout). The inner
// loops never see pages: gather() gives them a "tile", a list of up to 128 tokens' addresses.

#include "kernels/cpu/kv_cache.h"

#include <bit>
#include <cstring>

#include "kernels/kv_layout.h"

namespace varve::cpu {

CachedVectors::CachedVectors(const ops::KvLayer& kv, int32_t slot, KvPart part, int32_t head,
                             int32_t block_tokens)
    : kv_(kv), pages_(kv.page_table.data + int64_t{slot} * kv.pages_per_slot) {
  const uint64_t per_page = kv.page_tokens / block_tokens;
  page_shift_ = std::countr_zero(per_page);
  index_mask_ = static_cast<int32_t>(per_page - 1);
  const ops::KvLayout layout(kv, per_page);
  scale_bytes_ = layout.scale_bytes;
  vector_bytes_ = layout.vector_bytes;
  const uint64_t start =
      kv.layer_offset_bytes + (part == KvPart::values ? layout.values_offset : 0);
  vectors_offset_ = start + head * per_page * vector_bytes_;
  scales_offset_ = start + layout.scales_offset + head * per_page * scale_bytes_;
}

void CachedVectors::store(int32_t index, const float* values, const Routines& routines) const {
  std::byte* page = page_of(index);
  std::byte* vector = vector_in(page, index);
  switch (kv_.type) {
    case ops::KvType::f32:
      std::memcpy(vector, values, vector_bytes_);
      break;
    case ops::KvType::f16:
      routines.to_f16(values, kv_.head_size, reinterpret_cast<uint16_t*>(vector));
      break;
    case ops::KvType::int8:
      RoundedChunk rounded;
      routines.round(values, kv_.head_size, &rounded);
      std::memcpy(scales_in(page, index), rounded.scale, scale_bytes_);
      for (int32_t i = 0; i < kv_.head_size / 4; ++i) {
        std::memcpy(vector + 4 * i, &rounded.words[i % quant::kGroupWords][i / quant::kGroupWords],
                    4);
      }
      break;
  }
}

void CachedVectors::gather(std::span<const int32_t> indices, CacheTile& tile) const {
  tile.next = &tile;
  tile.type = kv_.type;
  tile.head_size = kv_.head_size;
  tile.count = static_cast<int32_t>(indices.size());
  for (size_t i = 0; i < indices.size(); ++i) {
    std::byte* page = page_of(indices[i]);
    tile.vectors[i] = vector_in(page, indices[i]);
    tile.scales[i] = scales_in(page, indices[i]);
  }
}

void prefetch(const CacheTile& tile) {
  const uint64_t bytes = ops::kv_head_bytes(tile.type, tile.head_size);
  for (int32_t t = 0; t < tile.count; ++t) {
    for (uint64_t at = 0; at < bytes; at += 64) __builtin_prefetch(tile.vectors[t] + at, 0, 2);
  }
}

}  // namespace varve::cpu
