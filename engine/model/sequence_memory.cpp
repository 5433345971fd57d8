#include "engine/model/sequence_memory.h"

#include <utility>

#include "engine/memory/carver.h"

namespace varve {
namespace {

uint64_t claim(uint64_t& used_bytes, uint64_t bytes) {
  const uint64_t lines = (bytes + Carver::kAlignment - 1) / Carver::kAlignment;
  return std::exchange(used_bytes, used_bytes + lines * Carver::kAlignment);
}

}  // namespace

ops::KvLayer KvPages::add_attention_layer(int32_t kv_heads, int32_t head_size) {
  const uint64_t head_bytes = head_size * (whole_.type == ops::KvType::f32 ? 4ULL : 2ULL);
  ops::KvLayer layer = add_bytes(2 * head_bytes * kv_heads * whole_.page_tokens);
  layer.kv_heads = kv_heads;
  layer.head_size = head_size;
  return layer;
}

ops::KvLayer KvPages::add_bytes(uint64_t bytes) {
  ops::KvLayer layer = whole_;
  layer.layer_offset_bytes = claim(used_bytes_, bytes);
  return layer;
}

uint64_t SlotStates::add_bytes(uint64_t bytes) { return claim(used_bytes_, bytes); }

}  // namespace varve
