#pragma once

#include "kernels/kv_layout.h"
#include "kernels/ops/kv_streaming.h"

// Where ops::FetchKv finds and puts things, for the CPU's kernel and the GPU's.
namespace varve::kv_fetch {

// A token in one layer's part of a page.
struct Spot {
  std::byte* layer;
  int32_t token;
};

struct Run {
  const std::byte* from;
  std::byte* to;
  uint32_t bytes;
};

// Consecutive tokens lie in a run for each head's keys and values, and with int8 for their scales.
VARVE_PORTABLE int32_t run_count(const ops::KvLayer& kv) {
  return kv.kv_heads * (kv.type == ops::KvType::int8 ? 4 : 2);
}

VARVE_PORTABLE Run run_of(const ops::KvLayer& kv, Spot from, Spot to, int32_t tokens,
                          int32_t index) {
  const ops::KvLayout layout(kv, kv.page_tokens);
  const bool values = index / kv.kv_heads % 2 == 1;
  const bool scales = index >= 2 * kv.kv_heads;
  const uint32_t each = scales ? layout.scale_bytes : layout.vector_bytes;
  const uint32_t start = (values ? layout.values_offset : 0) + (scales ? layout.scales_offset : 0) +
                         index % kv.kv_heads * kv.page_tokens * each;
  return {from.layer + start + from.token * each, to.layer + start + to.token * each,
          tokens * each};
}

VARVE_PORTABLE int32_t page_of(const ops::KvLayer& kv, int32_t slot, int32_t position) {
  return kv.page_table.data[int64_t{slot} * kv.pages_per_slot + position / kv.page_tokens];
}

VARVE_PORTABLE Spot in_pool(const ops::KvLayer& kv, int32_t slot, int32_t position) {
  return {kv.pool.data + page_of(kv, slot, position) * kv.page_bytes + kv.layer_offset_bytes,
          position % kv.page_tokens};
}

// In pages of one layer that lie in order.
VARVE_PORTABLE Spot in_order(const ops::KvLayer& kv, Out<std::byte> pages, int32_t position) {
  return {pages.data + position / kv.page_tokens * ops::kv_layer_bytes(kv),
          position % kv.page_tokens};
}

// Whether a row of a prefill attends to any token of a block.
VARVE_PORTABLE bool attends(const ops::FetchKv& op, int32_t row, int32_t block) {
  const ops::Selection& selection = op.selection;
  const int32_t position = op.rows.data[row].position;
  if (block * selection.block_tokens > position) return false;
  const int32_t whole_blocks = (position + 1) / selection.block_tokens;
  if (whole_blocks <= selection.budget || block == whole_blocks) return true;
  const int32_t* first = selection.blocks.data + int64_t{row} * selection.budget;
  for (int32_t count = selection.budget; count > 1; count -= count / 2) {
    if (first[count / 2] <= block) first += count / 2;
  }
  return *first == block;
}

// The window's place for a block.
struct Line {
  uint32_t index;
  uint32_t tag;
};

VARVE_PORTABLE Line line_of(const ops::FetchKv& op, int32_t slot, int32_t position) {
  const auto page = static_cast<uint32_t>(page_of(op.kv, slot, position));
  const uint32_t per_page = op.kv.page_tokens / op.selection.block_tokens;
  const uint32_t block = page * per_page + position / op.selection.block_tokens % per_page;
  return {block % static_cast<uint32_t>(op.tags.count), page + 1};
}

// The window must not keep what a row has just written over.
VARVE_PORTABLE void forget_written(const ops::FetchKv& op, int32_t row) {
  const Line line = line_of(op, op.rows.data[row].slot, op.rows.data[row].position);
  if (op.tags.data[line.index] == line.tag) op.tags.data[line.index] = 0;
}

// Of a decode row, the last perhaps not whole.
VARVE_PORTABLE int32_t block_count(const ops::FetchKv& op, int32_t row) {
  if (op.fetched_rows.empty()) return 0;
  return (op.selection.count(op.rows.data[row].position) - 1) / op.selection.block_tokens + 1;
}

struct Block {
  Spot pool, window, fetched;
  Line line;
  bool settled;  // no row of this step writes to it, so the window may have it
  uint32_t id;   // within the step

  VARVE_PORTABLE Block(const ops::FetchKv& op, int32_t row, int32_t index) {
    const ops::Row& own = op.rows.data[row];
    const int32_t tokens = op.selection.block_tokens;
    const int32_t first = op.selection.token(row, own.position, index * tokens);
    pool = in_pool(op.kv, own.slot, first);
    line = line_of(op, own.slot, first);
    window = in_order(op.kv, op.window, static_cast<int32_t>(line.index) * tokens);
    id = row * op.fetched_pages_per_slot() * op.kv.page_tokens + index * tokens;
    fetched = in_order(op.kv, op.fetched, static_cast<int32_t>(id));
    settled = first + tokens - 1 + static_cast<int32_t>(op.rows.count) <= own.position;
  }

  // Blocks are fetched first, and kept afterwards. Of the misses that want one line, the last to
  // ask gets it.
  VARVE_PORTABLE bool is_hit(const ops::FetchKv& op) const {
    return settled && op.tags.data[line.index] == line.tag;
  }
  VARVE_PORTABLE void ask_for_line(const ops::FetchKv& op) const {
    if (settled) op.scratch.data[line.index] = id;
  }
  VARVE_PORTABLE bool has_won_line(const ops::FetchKv& op) const {
    return settled && !is_hit(op) && op.scratch.data[line.index] == id;
  }
};

}  // namespace varve::kv_fetch
