#include "engine/model/hybrid/block.h"

namespace varve::hybrid {
namespace {

class DeltaNet final : public Block {
 public:
  DeltaNet(const BlockSetup& setup, ops::GateFunction gate_function) {
    Hyperparameters& keys = setup.keys;
    op_.key_heads = keys.count("ssm.group_count", 256);
    op_.value_heads = keys.count("ssm.time_step_rank", 256);
    op_.head_size = read_head_size(keys, "ssm.state_size", 128);
    op_.taps = keys.count("ssm.conv_kernel", 8);
    op_.epsilon = setup.epsilon;
    op_.gate_function = gate_function;
    keys.require(op_.taps >= 2, "a convolution of one token");
    keys.require(op_.value_heads % op_.key_heads == 0,
                 "the delta net's value heads are not a multiple of its key heads");
    keys.require(keys.count("ssm.inner_size", 1 << 16) == value_width(),
                 "the delta net's key and value heads differ in size");

    const uint64_t channels = op_.channels();
    mix_ = setup.matrix("attn_qkv", setup.width, op_.channels());
    gate_ = setup.matrix("attn_gate", setup.width, value_width());
    alpha_ = setup.matrix("ssm_alpha", setup.width, op_.value_heads);
    beta_ = setup.matrix("ssm_beta", setup.width, op_.value_heads);
    output_ = setup.matrix("ssm_out", value_width(), setup.width);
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

  void run(Turn& turn, In<float> input, Target target) const override {
    const Inputs inputs = take_inputs(turn);
    const Out<float> gates = turn.take(value_width());
    const Out<float> output = turn.take(value_width());
    turn.multiply(
        input,
        {{mix_, inputs.mixed}, {gate_, gates}, {alpha_, inputs.alpha}, {beta_, inputs.beta}});
    recur(turn, inputs, gates, output);
    turn.multiply(output, {{output_, target.output}}, target.accumulate);
  }

  void replay(Turn& turn) const override { recur(turn, take_inputs(turn), {}, {}); }

 private:
  struct Inputs {
    Out<float> mixed, alpha, beta;
  };

  int32_t value_width() const { return op_.value_heads * op_.head_size; }

  Inputs take_inputs(Turn& turn) const {
    return {turn.take_replay_input(kept_mixed_, op_.channels()),
            turn.take_replay_input(kept_alpha_, op_.value_heads),
            turn.take_replay_input(kept_beta_, op_.value_heads)};
  }

  void recur(Turn& turn, const Inputs& inputs, In<float> gates, Out<float> output) const {
    ops::DeltaNet op = op_;
    op.pass = turn.batch.pass;
    op.rows = turn.batch.rows;
    op.mixed = inputs.mixed;
    op.alpha = inputs.alpha;
    op.beta = inputs.beta;
    op.gates = gates;
    op.output = output;
    op.state = turn.state;
    op.scratch = turn.scratch(ops::delta_net_scratch_bytes(op.rows.count, op.channels()));
    turn.program.add(op);
  }

  ops::DeltaNet op_;  // all that is the same in every step
  ops::Matrix mix_, gate_, alpha_, beta_, output_;
  Out<float> kept_mixed_, kept_alpha_, kept_beta_;
};

}  // namespace

std::unique_ptr<Block> make_delta_net(const BlockSetup& setup, ops::GateFunction gate_function) {
  return std::make_unique<DeltaNet>(setup, gate_function);
}

}  // namespace varve::hybrid
