#include <algorithm>

#include "engine/model/block.h"

namespace varve::transformer {
namespace {

NgramTable read_table(const BlockSetup& setup) {
  const arch::NgramTable& stated = setup.geometry.ngrams;
  Weights& weights = setup.model.weights;
  const int32_t rows =
      std::max(weights.rows_of(gguf::kNgramTableTensor), static_cast<int32_t>(stated.rows));
  const ops::MatrixStack stack = weights.in_file(gguf::kNgramTableTensor, stated.row_size, rows, 1);
  NgramTable table{.matrix = {stack.type, rows, stated.row_size, stack.data},
                   .multipliers = stated.multipliers,
                   .end_token = stated.boundary_token};
  for (size_t head = 0; head < stated.head_rows.size(); ++head) {
    table.heads.push_back({static_cast<int32_t>(stated.head_offsets[head]),
                           static_cast<int32_t>(stated.head_rows[head])});
  }
  return table;
}

class NgramMix final : public Block {
 public:
  explicit NgramMix(const BlockSetup& setup) {
    const NgramTable& table = setup.shape.ngrams.emplace(read_table(setup));
    table_ = table.matrix;
    op_.streams = setup.geometry.residual_streams();
    op_.width = setup.geometry.width;
    op_.taps = setup.geometry.ngrams.conv_kernel;
    op_.dilation = static_cast<int32_t>(table.multipliers.size());
    op_.epsilon = setup.geometry.norm_epsilon;

    const int32_t columns = static_cast<int32_t>(table.heads.size()) * table_.columns;
    const uint64_t channels = static_cast<uint64_t>(op_.streams) * op_.width;
    key_ = setup.matrix("ple_key", columns, op_.streams * op_.width);
    value_ = setup.matrix("ple_value", columns, op_.width);
    op_.key_gain = setup.floats("ple_norm_key", channels);
    op_.query_gain = setup.floats("ple_norm_query", channels);
    op_.convolution_gain = setup.floats("ple_norm_conv", channels);
    op_.convolution = setup.floats("ple_conv1d", channels * op_.taps);
    op_.history_offset = setup.add_state((op_.taps - 1) * channels * op_.dilation);
    kept_normed_ = setup.add_replay_input(channels);
  }

  void run(BlockContext& context, In<float> /*input*/, Target target) const override {
    const Out<float> embedded = context.take(key_.columns);
    const Out<float> keys = context.take(key_.rows);
    const Out<float> values = context.take(value_.rows);
    context.program.add(ops::Embed{table_, context.batch.ngram_rows, embedded});
    context.multiply(embedded, {{key_, keys}, {value_, values}});
    mix(context, keys, values, target.output);
  }

  void replay(BlockContext& context) const override { mix(context, {}, {}, {}); }

 private:
  void mix(BlockContext& context, In<float> keys, In<float> values, Out<float> residual) const {
    ops::NgramMix op = op_;
    op.rows = context.batch.rows;
    op.keys = keys;
    op.values = values;
    op.residual = residual;
    op.normed = context.take_replay_input(kept_normed_, key_.rows);
    op.state = context.state;
    context.program.add(op);
  }

  ops::NgramMix op_;  // all that is the same in every step
  ops::Matrix table_, key_, value_;
  Out<float> kept_normed_;
};

}  // namespace

std::unique_ptr<Block> make_ngram_mix(const BlockSetup& setup) {
  return std::make_unique<NgramMix>(setup);
}

}  // namespace varve::transformer
