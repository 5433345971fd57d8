#include <cmath>
#include <optional>

#include "engine/model/kv_source.h"

namespace varve::transformer {
namespace {

// Chooses the blocks of tokens to which each row attends.
class Indexer {
 public:
  Indexer(const BlockSetup& setup, const ops::Rope& rope) {
    const auto [heads, head_size, block_tokens, budget_tokens] = setup.geometry.indexer;
    op_.heads = heads;
    budget_ = budget_tokens / block_tokens;
    setup.shape.most_attended = (budget_ + 1) * block_tokens - 1;
    query_ = setup.matrix("indexer.q_proj", setup.geometry.width, op_.heads * head_size);
    key_ = setup.matrix("indexer.k_proj", setup.geometry.width, head_size);
    op_.query_gain = setup.floats("indexer.q_norm", head_size);
    op_.key_gain = setup.floats("indexer.k_norm", head_size);
    op_.epsilon = setup.geometry.norm_epsilon;
    op_.rope = rope;
    op_.blocks = setup.model.pages.add_block_keys(head_size, block_tokens);
    op_.history_offset = setup.add_state(static_cast<uint64_t>(block_tokens - 1) * head_size);
    kept_keys_ = setup.add_replay_input(head_size);
  }

  // They join attention's own products in one MatMul.
  struct Products {
    ops::Product queries, keys;
  };

  Products take_products(BlockContext& context) const {
    return {{query_, context.take(query_.rows)},
            {key_, context.take_replay_input(kept_keys_, key_.rows)}};
  }

  void index(BlockContext& context, Out<float> queries, In<float> keys) const {
    ops::IndexBlocks op = op_;
    op.rows = context.batch.rows;
    op.queries = queries;
    op.keys = keys;
    op.state = context.state;
    context.program.add(op);
  }

  ops::Selection select(BlockContext& context, In<float> queries) const {
    const uint64_t rows = context.batch.rows.count;
    const Out<int32_t> selected = context.arena.take<int32_t>(rows * budget_);
    const ops::BlockKeys& blocks = op_.blocks;
    const uint64_t most_blocks = static_cast<uint64_t>(blocks.kv.pages_per_slot) *
                                 blocks.kv.page_tokens / blocks.block_tokens;
    context.program.add(ops::SelectBlocks{
        .pass = context.batch.pass,
        .rows = context.batch.rows,
        .queries = queries,
        .heads = op_.heads,
        .blocks = blocks,
        .budget = budget_,
        .selected = selected,
        .scratch = context.scratch(ops::select_blocks_scratch_bytes(rows, most_blocks))});
    return {selected, budget_, blocks.block_tokens};
  }

  void replay(BlockContext& context) const {
    index(context, {}, context.take_replay_input(kept_keys_, key_.rows));
  }

 private:
  ops::IndexBlocks op_;  // all that is the same in every step
  ops::Matrix query_, key_;
  int32_t budget_ = 0;
  Out<float> kept_keys_;
};

// Attention over the whole context, or over what an indexer selects.
class Attention final : public Block {
 public:
  Attention(const BlockSetup& setup, const ops::Rope& rope, bool sparse)
      : gated_(setup.geometry.features().gated_attention), scale_(scale_of(setup.geometry)) {
    const arch::Geometry& geometry = setup.geometry;
    const int32_t kv_heads = geometry.attention.kv_heads;
    const int32_t head_size = geometry.attention.head_size;
    const int32_t width = geometry.attention.heads * head_size;
    const std::vector<ops::Matrix> inputs = setup.matrices("attn_qkv", geometry.width,
                                                           {{"attn_q", gated_ ? 2 * width : width},
                                                            {"attn_k", kv_heads * head_size},
                                                            {"attn_v", kv_heads * head_size}});
    query_ = inputs[0];
    key_ = inputs[1];
    value_ = inputs[2];
    output_ = setup.matrix("attn_output", width, geometry.width);
    if (geometry.features().qkv_bias) read_biases(setup);
    if (geometry.features().qk_norm) {
      store_.query_gain = setup.floats("attn_q_norm", head_size);
      store_.key_gain = setup.floats("attn_k_norm", head_size);
    }
    store_.epsilon = geometry.norm_epsilon;
    store_.heads = geometry.attention.heads;
    store_.rope = rope;
    KvPages& pages = setup.model.pages;
    store_.kv = sparse ? pages.add_sparse_layer(kv_heads, head_size)
                       : pages.add_attention_layer(kv_heads, head_size);
    setup.shape.attention_multiply_adds += 2ULL * width;
    if (!sparse) return;
    window_ = pages.add_window(store_.kv, geometry.indexer.block_tokens);
    indexer_.emplace(setup, rope);
  }

  void run(BlockContext& context, In<float> input, Target target) const override {
    const Batch& batch = context.batch;
    const auto [gated_queries, queries, index_queries] = store(context, input);
    const ops::Selection selection =
        indexer_ ? indexer_->select(context, index_queries) : ops::Selection();
    const Out<float> attended = context.take(output_.columns);
    const ops::Pass pass =
        indexer_ && batch.size() <= kMostRowsOfShortChunk ? ops::Pass::decode : batch.pass;
    const KvSource source = fetch_if_streamed(context, pass, store_.kv, window_, selection);
    const uint64_t decode_rows = pass == ops::Pass::decode ? batch.rows.count : 1;
    context.program.add(ops::Attention{.pass = pass,
                                       .rows = source.rows,
                                       .queries = queries,
                                       .output = attended,
                                       .heads = store_.heads,
                                       .scale = scale_,
                                       .kv = source.kv,
                                       .scratch = context.scratch(ops::attention_scratch_bytes(
                                           decode_rows, store_.heads, store_.kv.head_size)),
                                       .gated_queries = gated_queries,
                                       .selection = selection});
    context.multiply(attended, {{output_, target.output}}, target.accumulate);
  }

  void remember(BlockContext& context, In<float> input) const override {
    store(context, input);
    forget_if_streamed(context, store_.kv, window_);
  }

  void replay(BlockContext& context) const override {
    if (indexer_) indexer_->replay(context);
  }

 private:
  struct Queries {
    In<float> gated, turned, of_indexer;
  };

  static float scale_of(const arch::Geometry& geometry) {
    const float stated = geometry.multipliers.attention;
    return stated > 0 ? stated : 1 / std::sqrt(static_cast<float>(geometry.attention.head_size));
  }

  void read_biases(const BlockSetup& setup) {
    Weights& weights = setup.model.weights;
    if (const std::string merged = setup.prefix + "attn_qkv.bias"; weights.has(merged)) {
      const In<float> all = weights.floats(merged, query_.rows + key_.rows + value_.rows);
      store_.query_bias = all.first(query_.rows);
      store_.key_bias = all.slice(query_.rows, key_.rows);
      store_.value_bias = all.slice(query_.rows + key_.rows, value_.rows);
      return;
    }
    store_.query_bias = weights.floats(setup.prefix + "attn_q.bias", query_.rows);
    store_.key_bias = weights.floats(setup.prefix + "attn_k.bias", key_.rows);
    store_.value_bias = weights.floats(setup.prefix + "attn_v.bias", value_.rows);
  }

  Queries store(BlockContext& context, In<float> input) const {
    const Out<float> projected = context.take(query_.rows);
    const Out<float> keys = context.take(key_.rows);
    const Out<float> values = context.take(value_.rows);
    Indexer::Products indexed;
    if (indexer_) {
      indexed = indexer_->take_products(context);
      context.multiply(
          input,
          {{query_, projected}, {key_, keys}, {value_, values}, indexed.queries, indexed.keys});
      indexer_->index(context, indexed.queries.output, indexed.keys.output);
    } else {
      context.multiply(input, {{query_, projected}, {key_, keys}, {value_, values}});
    }
    ops::RopeAndStore op = store_;
    op.rows = context.batch.rows;
    op.queries = gated_ ? context.take(output_.columns) : projected;
    op.keys = keys;
    op.values = values;
    if (gated_) op.gated_queries = projected;
    context.program.add(op);
    return {op.gated_queries, op.queries, indexed.queries.output};
  }

  bool gated_;
  float scale_;
  ops::RopeAndStore store_;  // all that is the same in every step
  ops::Matrix query_, key_, value_, output_;
  KvWindow window_;
  std::optional<Indexer> indexer_;
};

}  // namespace

std::unique_ptr<Block> make_attention(const BlockSetup& setup, const ops::Rope& rope, bool sparse) {
  return std::make_unique<Attention>(setup, rope, sparse);
}

}  // namespace varve::transformer
