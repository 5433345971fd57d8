#include "engine/model/block.h"

namespace varve::transformer {
namespace {

class DeltaNet final : public Block {
 public:
  explicit DeltaNet(const BlockSetup& setup) {
    const arch::Geometry& geometry = setup.geometry;
    op_.key_heads = geometry.delta_net.key_heads;
    op_.value_heads = geometry.delta_net.value_heads;
    op_.head_size = geometry.delta_net.head_size;
    op_.taps = geometry.delta_net.conv_kernel;
    op_.epsilon = geometry.norm_epsilon;
    op_.grouped_heads = geometry.features().grouped_value_heads;
    if (geometry.features().sigmoid_delta_gate) op_.gate_function = ops::GateFunction::sigmoid;

    const uint64_t channels = op_.channels();
    read_mix_and_gate(setup);
    read_beta_and_alpha(setup);
    output_ = setup.matrix("ssm_out", value_width(), geometry.width);
    op_.convolution = setup.floats("ssm_conv1d", channels * op_.taps);
    op_.decay_rate = setup.model.weights.floats(setup.prefix + "ssm_a", op_.value_heads);
    op_.alpha_bias = setup.model.weights.floats(setup.prefix + "ssm_dt.bias", op_.value_heads);
    op_.gain = setup.floats("ssm_norm", op_.head_size);

    op_.matrices_offset = setup.add_state(static_cast<uint64_t>(value_width()) * op_.head_size);
    op_.history_offset = setup.add_state((op_.taps - 1) * channels);
    kept_mixed_ = setup.add_replay_input(channels);
    kept_alpha_ = setup.add_replay_input(op_.value_heads);
    kept_beta_ = setup.add_replay_input(op_.value_heads);
  }

  void run(BlockContext& context, In<float> input, Target target) const override {
    const Inputs inputs = take_inputs(context);
    const Out<float> gates = context.take(value_width());
    const Out<float> output = context.take(value_width());
    context.multiply(
        input,
        {{mix_, inputs.mixed}, {gate_, gates}, {alpha_, inputs.alpha}, {beta_, inputs.beta}});
    recur(context, inputs, gates, output);
    context.multiply(output, {{output_, target.output}}, target.accumulate);
  }

  void replay(BlockContext& context) const override {
    recur(context, take_inputs(context), {}, {});
  }

 private:
  struct Inputs {
    Out<float> mixed, alpha, beta;
  };

  int32_t value_width() const { return op_.value_heads * op_.head_size; }

  // Early files of Qwen3-Next hold both as its checkpoints do, key head by key head.
  void read_mix_and_gate(const BlockSetup& setup) {
    const int32_t width = setup.geometry.width;
    if (op_.grouped_heads && setup.has("ssm_in")) {
      const int32_t values = value_width() / op_.key_heads;
      const ops::Matrix both = setup.ungrouped("ssm_in", width, op_.key_heads,
                                               {op_.head_size, op_.head_size, values, values});
      mix_ = rows_of(both, 0, op_.channels());
      gate_ = rows_of(both, op_.channels(), value_width());
      return;
    }
    const std::vector<ops::Matrix> both = setup.matrices(
        "attn_qkv_gate", width, {{"attn_qkv", op_.channels()}, {"attn_gate", value_width()}});
    mix_ = both[0];
    gate_ = both[1];
  }

  void read_beta_and_alpha(const BlockSetup& setup) {
    const int32_t width = setup.geometry.width;
    const int32_t heads = op_.value_heads;
    if (op_.grouped_heads) {
      const int32_t sharers = heads / op_.key_heads;
      const ops::Matrix both = setup.ungrouped("ssm_ba", width, op_.key_heads, {sharers, sharers});
      beta_ = rows_of(both, 0, heads);
      alpha_ = rows_of(both, heads, heads);
      return;
    }
    const std::vector<ops::Matrix> both =
        setup.matrices("ssm_beta_alpha", width, {{"ssm_beta", heads}, {"ssm_alpha", heads}});
    beta_ = both[0];
    alpha_ = both[1];
  }

  Inputs take_inputs(BlockContext& context) const {
    return {context.take_replay_input(kept_mixed_, op_.channels()),
            context.take_replay_input(kept_alpha_, op_.value_heads),
            context.take_replay_input(kept_beta_, op_.value_heads)};
  }

  void recur(BlockContext& context, const Inputs& inputs, In<float> gates,
             Out<float> output) const {
    ops::DeltaNet op = op_;
    op.pass = context.batch.pass;
    op.rows = context.batch.rows;
    op.mixed = inputs.mixed;
    op.alpha = inputs.alpha;
    op.beta = inputs.beta;
    op.gates = gates;
    op.output = output;
    op.state = context.state;
    op.scratch = context.scratch(ops::delta_net_scratch_bytes(op.rows.count, op.channels()));
    context.program.add(op);
  }

  ops::DeltaNet op_;  // all that is the same in every step
  ops::Matrix mix_, gate_, alpha_, beta_, output_;
  Out<float> kept_mixed_, kept_alpha_, kept_beta_;
};

}  // namespace

std::unique_ptr<Block> make_delta_net(const BlockSetup& setup) {
  return std::make_unique<DeltaNet>(setup);
}

}  // namespace varve::transformer
