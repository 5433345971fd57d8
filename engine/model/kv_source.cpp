#include "engine/model/kv_source.h"

#include <algorithm>

namespace varve::transformer {

KvSource fetch_if_streamed(BlockContext& context, ops::Pass pass, const ops::KvLayer& kv,
                           const KvWindow& window, const ops::Selection& selection) {
  const Batch& batch = context.batch;
  if (window.pages.empty()) return {batch.rows, kv};
  ops::FetchKv op{.pass = pass,
                  .rows = batch.rows,
                  .kv = kv,
                  .selection = selection,
                  .fetched_rows = context.arena.take<ops::Row>(batch.rows.count)};
  if (batch.pass == ops::Pass::prefill) forget_if_streamed(context, kv, window);
  if (pass == ops::Pass::prefill) {
    op.fetched = window.for_prefill;
    op.fetched_table = context.arena.take<int32_t>(kv.pages_per_slot);
  } else {
    const int32_t most_pages = selection.budget * selection.block_tokens / kv.page_tokens + 1;
    const uint64_t pages = batch.rows.count * std::min(most_pages, kv.pages_per_slot);
    op.fetched = context.arena.take<std::byte>(pages * ops::kv_layer_bytes(kv));
    op.fetched_table = context.arena.take<int32_t>(pages);
    op.window = window.pages;
    op.tags = window.tags;
    op.scratch = context.scratch(window.tags.size_bytes()).as<uint32_t>();
  }
  context.program.add(op);
  return {op.fetched_rows, op.fetched_kv()};
}

void forget_if_streamed(BlockContext& context, const ops::KvLayer& kv, const KvWindow& window) {
  if (window.pages.empty()) return;
  if (context.batch.pass == ops::Pass::prefill) {
    // Every sequence starts with a prefill, so this also forgets pages that the cache has restored.
    context.program.add(ops::Zero{window.all_tags});
    return;
  }
  context.program.add(ops::FetchKv{.rows = context.batch.rows,
                                   .kv = kv,
                                   .selection = {.block_tokens = window.block_tokens},
                                   .tags = window.tags});
}

}  // namespace varve::transformer
