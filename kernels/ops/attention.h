#pragma once

#include <string_view>

#include "kernels/ops/operands.h"

namespace varve::ops {

enum class RopePairing : uint8_t {
  adjacent,  // dimension 2i turns with 2i + 1 (llama)
  halves,    // dimension i turns with i + pairs (qwen)
};

// Pair i of a head turns by position * frequencies[i], the product taken in F32. Dimensions past
// the pairs stay as they are.
struct Rope {
  RopePairing pairing = RopePairing::adjacent;
  In<float> frequencies;
};

// Per head: normalises queries and keys (if there are gains) and turns them. Queries change in
// place; keys and values go to their row's position in the cache.
struct RopeAndStore {
  static constexpr std::string_view kName = "rope_and_store";
  In<Row> rows;
  Out<float> queries;  // [rows][heads][head_size]
  In<float> keys;      // [rows][kv_heads][head_size]
  In<float> values;
  In<float> query_gain;  // [head_size], or empty
  In<float> key_gain;
  float epsilon = 0;
  int32_t heads = 0;
  Rope rope;
  KvLayer kv;

  void regions(auto&& f) const {
    f(rows), f(queries), f(keys), f(values), f(query_gain), f(key_gain), f(rope.frequencies);
    f(kv.pool), f(kv.page_table);
  }
};

// Each row attends to positions 0 to its own of its slot, all read from the cache, whose later
// positions may hold anything. Query head h uses KV head h / (heads / kv_heads).
struct Attention {
  static constexpr std::string_view kName = "attention";
  Pass pass = Pass::decode;
  In<Row> rows;
  In<float> queries;
  Out<float> output;  // [rows][heads][head_size]
  int32_t heads = 0;
  float scale = 0;
  KvLayer kv;
  Out<std::byte> scratch;

  void regions(auto&& f) const {
    f(rows), f(queries), f(output), f(In<std::byte>(kv.pool)), f(kv.page_table), f(scratch);
  }
};

// The most parts into which a decode row's context is cut, to be worked on side by side.
inline constexpr int32_t kMaxAttentionSplits = 64;

// Enough for Attention on any device, with any number of prefill rows.
constexpr uint64_t attention_scratch_bytes(uint64_t decode_rows, uint64_t heads,
                                           uint64_t head_size) {
  return decode_rows * heads * kMaxAttentionSplits * (head_size + 4) * 4;
}

}  // namespace varve::ops
