#pragma once

#include <string_view>

#include "kernels/ops/attention.h"

// KV streaming: a sparse layer's keys and values lie in pinned RAM, and what a step attends to is
// fetched to the device first. Attention then reads the same bytes as it would without.
namespace varve::ops {

// Of one layer's keys and values in a page.
constexpr uint64_t kv_layer_bytes(const KvLayer& kv) {
  return 2 * kv_head_bytes(kv.type, kv.head_size) * kv.kv_heads * kv.page_tokens;
}

// Follows every RopeAndStore of its layer, and makes `fetched_rows` and fetched_kv() what Attention
// is to read.
//
// A prefill fetches the pages of its sequence; a short one, only the blocks that a row attends to.
// A decode step packs the tokens that each row has selected into a context of the row's own. It
// takes them from the window if it can: a direct-mapped cache of blocks, in which page p of the
// pool has page p modulo the window's size.
struct FetchKv {
  static constexpr std::string_view kName = "fetch_kv";
  // More rows than this leave out too little to be worth the search.
  static constexpr int32_t kMostSkippingRows = 512;
  Pass pass = Pass::decode;
  In<Row> rows;
  KvLayer kv;
  Selection selection;
  Out<Row> fetched_rows;       // if empty, the window only forgets what the rows have written over
  Out<std::byte> fetched;      // pages that hold this layer only
  Out<int32_t> fetched_table;  // as many pages for each decode row, or a slot's for a prefill
  // Empty in a prefill:
  Out<std::byte> window;  // pages that hold this layer only
  Out<uint32_t> tags;     // for each block of the window: 1 + the page that it is from, or 0
  Out<uint32_t> scratch;  // as many

  void regions(auto&& f) const {
    f(rows), f(In<std::byte>(kv.pool)), f(kv.page_table), f(selection.blocks), f(fetched_rows);
    f(fetched), f(fetched_table), f(window), f(tags), f(scratch);
  }

  VARVE_PORTABLE bool skips_unselected() const {
    return !selection.blocks.empty() && rows.count <= kMostSkippingRows;
  }
  KvLayer fetched_kv() const {
    KvLayer packed = kv;
    packed.pool = fetched;
    packed.page_table = fetched_table;
    packed.page_bytes = kv_layer_bytes(kv);
    packed.layer_offset_bytes = 0;
    packed.pages_per_slot = fetched_pages_per_slot();
    return packed;
  }
  VARVE_PORTABLE int32_t fetched_pages_per_slot() const {
    return static_cast<int32_t>(fetched_table.count / (pass == Pass::decode ? rows.count : 1));
  }
  VARVE_PORTABLE Row fetched_row(int32_t index) const {
    Row row = rows.data[index];
    row.slot = pass == Pass::decode ? index : 0;
    if (pass == Pass::decode) row.position = selection.count(row.position) - 1;
    return row;
  }
};

}  // namespace varve::ops
