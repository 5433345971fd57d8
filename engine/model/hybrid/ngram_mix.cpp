#include <limits>

#include "engine/model/hybrid/block.h"

namespace varve::hybrid {
namespace {

NgramTable read_table(const BlockSetup& setup) {
  Hyperparameters& keys = setup.keys;
  const size_t length = keys.count("ple.ngram_size", 8);
  const size_t heads = (length - 1) * keys.count("ple.heads_per_ngram", 64);
  keys.require(length >= 2, "n-grams of one token");

  NgramTable table;
  table.end_token = keys.index("ple.eos_token_id", setup.shape.vocabulary);
  const int64_t largest_multiplier = std::numeric_limits<int64_t>::max() / setup.shape.vocabulary;
  for (const int64_t multiplier : keys.list("ple.layer_multipliers", length, largest_multiplier)) {
    table.multipliers.push_back(multiplier);
  }
  const int32_t rows = setup.model.weights.rows_of(gguf::kNgramTableTensor);
  const int32_t columns = read_width(keys, "embedding_length_per_layer_input");
  const ops::MatrixStack stack =
      setup.model.weights.in_file(gguf::kNgramTableTensor, columns, rows, 1);
  table.matrix = {stack.type, rows, columns, stack.data};

  const std::vector<int64_t> offsets = keys.list("ple.head_offsets", heads, rows);
  const std::vector<int64_t> sizes = keys.list("ple.head_vocab_sizes", heads, rows);
  for (size_t head = 0; head < heads; ++head) {
    keys.require(sizes[head] > 0 && offsets[head] + sizes[head] <= rows,
                 "an n-gram head that is empty or reaches past the table");
    table.heads.push_back({static_cast<int32_t>(offsets[head]), static_cast<int32_t>(sizes[head])});
  }
  return table;
}

class NgramMix final : public Block {
 public:
  NgramMix(const BlockSetup& setup, int32_t streams) {
    const NgramTable& table = setup.shape.ngrams.emplace(read_table(setup));
    table_ = table.matrix;
    op_.streams = streams;
    op_.width = setup.width;
    op_.taps = setup.keys.count("ple.conv_kernel", 8);
    op_.dilation = static_cast<int32_t>(table.multipliers.size());
    op_.epsilon = setup.epsilon;
    setup.keys.require(op_.taps >= 2, "a convolution of one token");

    const int32_t columns = static_cast<int32_t>(table.heads.size()) * table_.columns;
    const uint64_t channels = static_cast<uint64_t>(streams) * setup.width;
    key_ = setup.matrix("ple_key", columns, streams * setup.width);
    value_ = setup.matrix("ple_value", columns, setup.width);
    op_.key_gain = setup.floats("ple_norm_key", channels);
    op_.query_gain = setup.floats("ple_norm_query", channels);
    op_.convolution_gain = setup.floats("ple_norm_conv", channels);
    // Some packs hold it in F16.
    Weights& weights = setup.model.weights;
    op_.convolution =
        weights.constant(weights.read_floats(setup.name("ple_conv1d"), channels * op_.taps));
    op_.history_offset = setup.add_state((op_.taps - 1) * channels * op_.dilation);
    kept_normed_ = setup.add_replay_input(channels);
  }

  void run(Turn& turn, In<float> /*input*/, Target target) const override {
    const Out<float> embedded = turn.take(key_.columns);
    const Out<float> keys = turn.take(key_.rows);
    const Out<float> values = turn.take(value_.rows);
    turn.program.add(ops::Embed{table_, turn.batch.ngram_rows, embedded});
    turn.multiply(embedded, {{key_, keys}, {value_, values}});
    mix(turn, keys, values, target.output);
  }

  void replay(Turn& turn) const override { mix(turn, {}, {}, {}); }

 private:
  void mix(Turn& turn, In<float> keys, In<float> values, Out<float> residual) const {
    ops::NgramMix op = op_;
    op.rows = turn.batch.rows;
    op.keys = keys;
    op.values = values;
    op.residual = residual;
    op.normed = turn.take_replay_input(kept_normed_, key_.rows);
    op.state = turn.state;
    turn.program.add(op);
  }

  ops::NgramMix op_;  // all that is the same in every step
  ops::Matrix table_, key_, value_;
  Out<float> kept_normed_;
};

}  // namespace

std::unique_ptr<Block> make_ngram_mix(const BlockSetup& setup, int32_t streams) {
  return std::make_unique<NgramMix>(setup, streams);
}

}  // namespace varve::hybrid
