#pragma once

#include <string_view>

#include "kernels/ops/attention.h"
#include "kernels/ops/recurrent.h"

// Sparse attention: a small indexer chooses the blocks of tokens to which a row attends.
namespace varve::ops {

// One layer's key for each whole block of tokens. They lie in the KV pages, from
// kv.layer_offset_bytes on, as [block of the page][kv.head_size] in F32 or F16; kv.kv_heads is 1.
struct BlockKeys {
  KvLayer kv;
  int32_t block_tokens = 0;  // 2, 4, 8 or 16
};

// Normalises and turns the queries in place, as RopeAndStore does. A row that ends a block stores
// the block's key: the mean of its tokens' keys, normalised, and turned by its first position.
struct IndexBlocks {
  static constexpr std::string_view kName = "index_blocks";
  In<Row> rows;
  Out<float> queries;  // [rows][heads][head_size]
  In<float> keys;      // [rows][head_size]; all that a replay reads
  In<float> query_gain;
  In<float> key_gain;
  float epsilon = 0;
  int32_t heads = 0;
  Rope rope;
  BlockKeys blocks;
  Recurrence state;
  uint64_t history_offset = 0;  // block_tokens - 1 rows of `keys`

  void regions(auto&& f) const {
    f(rows), f(queries), f(keys), f(query_gain), f(key_gain), f(rope.frequencies);
    f(blocks.kv.pool), f(blocks.kv.page_table), state.regions(f);
  }
};

// A row sees (position + 1) / block_tokens whole blocks, and scores each by the sum over heads of
// max(0, query . key). It selects the best `budget` of them, among equal scores the earliest, or
// all if there are no more. They are listed in ascending order; entries after them are garbage.
struct SelectBlocks {
  static constexpr std::string_view kName = "select_blocks";
  Pass pass = Pass::decode;
  In<Row> rows;
  In<float> queries;
  int32_t heads = 0;  // at most 8
  BlockKeys blocks;
  int32_t budget = 0;
  Out<int32_t> selected;  // [rows][budget]
  Out<std::byte> scratch;

  void regions(auto&& f) const {
    f(rows), f(queries), f(In<std::byte>(blocks.kv.pool)), f(blocks.kv.page_table);
    f(selected), f(scratch);
  }
};

// Scores are held for this many rows at a time.
inline constexpr int32_t kSelectionRows = 256;

// `blocks` is the most that a slot's pages can hold.
constexpr uint64_t select_blocks_scratch_bytes(uint64_t rows, uint64_t blocks) {
  return (rows < kSelectionRows ? rows : kSelectionRows) * (blocks + 4096) * 4;
}

}  // namespace varve::ops
