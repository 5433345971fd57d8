// Attention over the paged cache, with an online softmax. A "bundle" is up to 16 query heads of one
// row that share a KV head, so that each key and value is read once for all of them.
//
// A row's context is cut into at most 64 "splits" by its length alone, and their results are merged
// in order. In decode there are few rows, so a worker owns single splits of a bundle, and a second
// phase merges them. In prefill a worker owns whole bundles and takes their splits one after the
// other. Both give the same bits.

#include "kernels/cpu/kv_cache.h"
#include "kernels/cpu/operations.h"
#include "kernels/cpu/softmax.h"

namespace varve::cpu {
namespace {

constexpr int32_t kMaxBundleHeads = 16;

// Query heads of one row that read the same KV head, and so are worked on together.
struct Bundle {
  int32_t row;
  int32_t kv_head;
  int64_t first_head;  // counted over all rows
  int32_t heads;
  int32_t tokens;
  int32_t split_tokens;

  int32_t splits() const { return (tokens + split_tokens - 1) / split_tokens; }
};

// Those of one KV head are consecutive, so that a thread finds its keys in the cache.
void for_each_bundle(const ops::Attention& op, auto&& f) {
  const int32_t group = op.heads / op.kv.kv_heads;
  for (int32_t kv_head = 0; kv_head < op.kv.kv_heads; ++kv_head) {
    for (int32_t row = 0; row < static_cast<int32_t>(op.rows.count); ++row) {
      const int32_t tokens = op.selection.count(op.rows.data[row].position);
      const int32_t tiles = (tokens - 1) / (ops::kMaxAttentionSplits * kTileTokens) + 1;
      for (int32_t head = 0; head < group; head += kMaxBundleHeads) {
        f(Bundle{row, kv_head, int64_t{row} * op.heads + kv_head * group + head,
                 std::min(kMaxBundleHeads, group - head), tokens,
                 std::max(tiles, 2) * kTileTokens});
      }
    }
  }
}

// A bundle's result for one split, in floats: [head][head_size] weighted sums, then [head] Softmax.
struct Partial {
  float* sums;
  Softmax* softmax;

  Partial(float* floats, int32_t heads, int32_t head_size)
      : sums(floats), softmax(reinterpret_cast<Softmax*>(floats + heads * head_size)) {}
};

Partial partial_in_scratch(const ops::Attention& op, const Bundle& bundle, int32_t split) {
  const int64_t heads_before = bundle.first_head * ops::kMaxAttentionSplits + split * bundle.heads;
  return {op.scratch.as<float>().data + heads_before * (op.kv.head_size + 4), bundle.heads,
          op.kv.head_size};
}

void attend(const ops::Attention& op, const Bundle& bundle, int32_t split, Partial partial,
            const Routines& routines) {
  const int32_t size = op.kv.head_size;
  const ops::Row& row = op.rows.data[bundle.row];
  const CachedVectors keys(op.kv, row.slot, KvPart::keys, bundle.kv_head);
  const CachedVectors values(op.kv, row.slot, KvPart::values, bundle.kv_head);
  std::fill_n(partial.sums, bundle.heads * size, 0.0F);
  std::fill_n(partial.softmax, bundle.heads, Softmax{});

  alignas(64) float scores[kMaxBundleHeads * kTileTokens];
  int32_t positions[kTileTokens];
  const int32_t end = std::min(bundle.tokens, (split + 1) * bundle.split_tokens);
  const auto positions_from = [&](int32_t first) {
    const int32_t count = std::min(kTileTokens, end - first);
    const bool dense = bundle.tokens == row.position + 1;
    for (int32_t i = 0; i < count; ++i) {
      positions[i] = dense ? first + i : op.selection.token(bundle.row, row.position, first + i);
    }
    return std::span(positions, count);
  };
  // Keys and values take turns, and each is fetched while the other is read.
  CacheTile key_tile;
  CacheTile value_tile;
  keys.gather(positions_from(split * bundle.split_tokens), key_tile);
  if (op.pass == ops::Pass::decode) prefetch(key_tile);
  for (int32_t first = split * bundle.split_tokens; first < end; first += kTileTokens) {
    const int32_t count = key_tile.count;
    values.gather(std::span(positions, count), value_tile);
    key_tile.next = &value_tile;
    routines.score(key_tile, op.queries.data + bundle.first_head * size, bundle.heads, scores);
    for (int32_t h = 0; h < bundle.heads; ++h) {
      partial.softmax[h].weigh(scores + h * kTileTokens, count, op.scale,
                               std::span(partial.sums + h * size, size), routines);
    }
    if (first + count < end) {
      keys.gather(positions_from(first + count), key_tile);
      value_tile.next = &key_tile;
    }
    routines.add_weighted(value_tile, scores, bundle.heads, partial.sums);
  }
}

// Writes a bundle's output, given a function from each split to its Partial.
void merge_splits(const ops::Attention& op, const Bundle& bundle, const Routines& routines,
                  auto&& partial_of) {
  const int32_t size = op.kv.head_size;
  float* output = op.output.data + bundle.first_head * size;
  Softmax merged[kMaxBundleHeads];
  const Partial first = partial_of(0);
  std::copy_n(first.sums, bundle.heads * size, output);
  std::copy_n(first.softmax, bundle.heads, merged);
  for (int32_t split = 1; split < bundle.splits(); ++split) {
    const Partial next = partial_of(split);
    for (int32_t h = 0; h < bundle.heads; ++h) {
      merged[h].raise_largest(next.softmax[h].largest, op.scale,
                              std::span(output + h * size, size));
      const float factor = math::exp((next.softmax[h].largest - merged[h].largest) * op.scale);
      merged[h].total += next.softmax[h].total * factor;
      for (int32_t d = h * size; d < (h + 1) * size; ++d) output[d] += next.sums[d] * factor;
    }
  }
  for (int32_t h = 0; h < bundle.heads; ++h) {
    const float factor = 1 / merged[h].total;
    for (int32_t d = h * size; d < (h + 1) * size; ++d) output[d] *= factor;
    if (op.gated_queries.empty()) continue;
    const float* gates = op.gated_queries.data + (2 * (bundle.first_head + h) + 1) * size;
    routines.sigmoid_gate(gates, output + h * size, size, output + h * size);
  }
}

}  // namespace

int32_t phases(const ops::Attention& op) { return op.pass == ops::Pass::decode ? 2 : 1; }

int32_t shares(const ops::Attention& op, int32_t phase) {
  uint64_t items = 0;
  uint64_t vectors = 0;
  for_each_bundle(op, [&](const Bundle& bundle) {
    items += op.pass == ops::Pass::decode && phase == 0 ? bundle.splits() : 1;
    vectors += bundle.heads * (phase == 0 ? bundle.tokens : bundle.splits());
  });
  return shares_for(vectors * op.kv.head_size * 4, items);
}

void run(const ops::Attention& op, const Task& task) {
  // Items are dealt out in turn, since their sizes grow with the position.
  auto next_is_mine = [&, turn = 0]() mutable {
    const bool mine = turn == task.share.index;
    turn = turn + 1 == task.share.count ? 0 : turn + 1;
    return mine;
  };
  for_each_bundle(op, [&](const Bundle& bundle) {
    if (op.pass == ops::Pass::decode && task.phase == 0) {
      for (int32_t split = 0; split < bundle.splits(); ++split) {
        if (next_is_mine())
          attend(op, bundle, split, partial_in_scratch(op, bundle, split), task.routines);
      }
      return;
    }
    if (!next_is_mine()) return;
    alignas(64) float floats[kMaxBundleHeads * (ops::kMaxHeadSize + 2)];
    merge_splits(op, bundle, task.routines, [&](int32_t split) {
      if (op.pass == ops::Pass::decode) return partial_in_scratch(op, bundle, split);
      const Partial partial(floats, bundle.heads, op.kv.head_size);
      attend(op, bundle, split, partial, task.routines);
      return partial;
    });
  });
}

}  // namespace varve::cpu
