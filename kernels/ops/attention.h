#pragma once

#include <string_view>

#include "kernels/ops/operands.h"

namespace varve::ops {

enum class RopePairing : uint8_t {
  adjacent,  // dimension 2i turns with 2i + 1 (llama)
  halves,    // dimension i turns with i + pairs (qwen)
};

// Pair i of a head turns by Place::of_pair(i) * frequencies[i], a product in F32. Dimensions past
// the pairs stay as they are.
struct Rope {
  RopePairing pairing = RopePairing::adjacent;
  In<float> frequencies;
  float magnitude = 1;  // multiplies sines and cosines (YaRN)
};

// Per head: adds biases and normalises queries and keys (if those are given), and turns them.
// Queries change in place; keys and values go to their row's position in the cache.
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
  // [rows][heads][query, gate][head_size], or empty. If given, the queries are read from here.
  In<float> gated_queries;
  In<float> query_bias;  // one row of `queries`, or empty; likewise the next two
  In<float> key_bias;
  In<float> value_bias;

  void regions(auto&& f) const {
    f(rows), f(queries), f(keys), f(values), f(query_gain), f(key_gain), f(rope.frequencies);
    f(kv.pool), f(kv.page_table), f(gated_queries), f(query_bias), f(key_bias), f(value_bias);
  }
};

// Narrows a row's attention to some blocks of tokens (see SelectBlocks) and to the tokens after its
// last whole block. It is as if those tokens, in order, were the whole context.
struct Selection {
  In<int32_t> blocks;  // [rows][budget], or empty to attend to everything
  int32_t budget = 0;
  int32_t block_tokens = 0;

  // How many tokens a row at `position` attends to.
  VARVE_PORTABLE int32_t count(int32_t position) const {
    if (blocks.empty() || (position + 1) / block_tokens <= budget) return position + 1;
    return budget * block_tokens + (position + 1) % block_tokens;
  }
  // The position of number `index` of them.
  VARVE_PORTABLE int32_t token(int32_t row, int32_t position, int32_t index) const {
    const int32_t skipped = position + 1 - count(position);
    if (skipped == 0 || index >= budget * block_tokens) return index + skipped;
    return blocks.data[int64_t{row} * budget + index / block_tokens] * block_tokens +
           index % block_tokens;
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
  // As in RopeAndStore, or empty. If given, each output value is multiplied by sigmoid(its gate).
  In<float> gated_queries;
  Selection selection;

  void regions(auto&& f) const {
    f(rows), f(queries), f(output), f(In<std::byte>(kv.pool)), f(kv.page_table), f(scratch);
    f(gated_queries), f(selection.blocks);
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
