// FetchKv, on one worker. A CPU never streams its KV cache: this is the reference for the GPU's
// kernel, and what the simulator runs.

#include <cstring>
#include <numeric>

#include "kernels/cpu/operations.h"
#include "kernels/kv_fetch.h"

namespace varve::cpu {
namespace {

void copy_tokens(const ops::KvLayer& kv, kv_fetch::Spot from, kv_fetch::Spot to, int32_t tokens) {
  for (int32_t index = 0; index < kv_fetch::run_count(kv); ++index) {
    const kv_fetch::Run run = kv_fetch::run_of(kv, from, to, tokens, index);
    std::memcpy(run.to, run.from, run.bytes);
  }
}

void fetch_context(const ops::FetchKv& op) {
  const auto rows = static_cast<int32_t>(op.rows.count);
  const ops::Row& last = op.rows.data[rows - 1];
  const int32_t tokens = op.skips_unselected() ? op.selection.block_tokens : op.kv.page_tokens;
  for (int32_t first = 0; first <= last.position; first += tokens) {
    bool wanted = !op.skips_unselected();
    for (int32_t row = 0; row < rows && !wanted; ++row) {
      wanted = kv_fetch::attends(op, row, first / tokens);
    }
    if (!wanted) continue;
    copy_tokens(op.kv, kv_fetch::in_pool(op.kv, last.slot, first),
                kv_fetch::in_order(op.kv, op.fetched, first), tokens);
  }
}

void for_each_block(const ops::FetchKv& op, auto&& f) {
  for (int32_t row = 0; row < static_cast<int32_t>(op.rows.count); ++row) {
    for (int32_t index = 0; index < kv_fetch::block_count(op, row); ++index) {
      f(kv_fetch::Block(op, row, index));
    }
  }
}

}  // namespace

int32_t shares(const ops::FetchKv& /*op*/, int32_t /*phase*/) { return 1; }

void run(const ops::FetchKv& op, const Task& task) {
  if (task.share.index != 0) return;
  const auto rows = static_cast<int32_t>(op.rows.count);
  std::iota(op.fetched_table.data, op.fetched_table.data + op.fetched_table.count, 0);
  for (int32_t row = 0; row < static_cast<int32_t>(op.fetched_rows.count); ++row) {
    op.fetched_rows.data[row] = op.fetched_row(row);
  }
  if (op.pass == ops::Pass::prefill) return fetch_context(op);

  const int32_t tokens = op.selection.block_tokens;
  for (int32_t row = 0; row < rows; ++row) kv_fetch::forget_written(op, row);
  for_each_block(op, [&](const kv_fetch::Block& block) {
    const bool hit = block.is_hit(op);
    copy_tokens(op.kv, hit ? block.window : block.pool, block.fetched, tokens);
    if (!hit) block.ask_for_line(op);
  });
  for_each_block(op, [&](const kv_fetch::Block& block) {
    if (!block.has_won_line(op)) return;
    copy_tokens(op.kv, block.fetched, block.window, tokens);
    op.tags.data[block.line.index] = block.line.tag;
  });
}

}  // namespace varve::cpu
