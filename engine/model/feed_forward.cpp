#include <algorithm>
#include <optional>

#include "engine/model/block.h"

namespace varve::transformer {
namespace {

class FeedForward final : public Block {
 public:
  // `suffix` ends the names of its tensors.
  FeedForward(const BlockSetup& setup, int32_t hidden, const std::string& suffix)
      : gate_(setup.matrix("ffn_gate" + suffix, setup.geometry.width, hidden)),
        up_(setup.matrix("ffn_up" + suffix, setup.geometry.width, hidden)),
        down_(setup.matrix("ffn_down" + suffix, hidden, setup.geometry.width)) {}

  void run(BlockContext& context, In<float> input, Target target) const override {
    context.feed_forward(input, gate_, up_, down_, target);
  }

 private:
  ops::Matrix gate_, up_, down_;
};

// Half of each matrix of a stack.
ops::MatrixStack half_of(ops::MatrixStack stack, uint64_t half) {
  stack.rows /= 2;
  stack.matrix_bytes /= 2;
  stack.data = stack.data.slice(half * stack.matrix_bytes, stack.data.count - stack.matrix_bytes);
  return stack;
}

ExpertLayer read_experts(const BlockSetup& setup) {
  Weights& weights = setup.model.weights;
  const int32_t experts = setup.geometry.experts.count;
  const int32_t hidden = setup.geometry.experts.ffn;
  ExpertLayer layer{.router = setup.matrix("ffn_gate_inp", setup.geometry.width, experts)};
  if (const std::string fused = setup.name("ffn_gate_up_exps"); weights.has(fused)) {
    const ops::MatrixStack both = weights.in_file(fused, setup.geometry.width, 2 * hidden, experts);
    layer.gate = half_of(both, 0);
    layer.up = half_of(both, 1);
  } else {
    layer.gate =
        weights.in_file(setup.name("ffn_gate_exps"), setup.geometry.width, hidden, experts);
    layer.up = weights.in_file(setup.name("ffn_up_exps"), setup.geometry.width, hidden, experts);
  }
  layer.down = weights.in_file(setup.name("ffn_down_exps"), hidden, setup.geometry.width, experts);
  return layer;
}

// Routed experts, and perhaps a shared one. The operations are those of a device that reads the
// file in place; engine/experts/ changes them for one that does not.
class Mixture final : public Block {
 public:
  explicit Mixture(const BlockSetup& setup)
      : width_(setup.geometry.width),
        experts_(setup.geometry.experts.count),
        used_(setup.geometry.experts.used),
        hidden_(setup.geometry.experts.ffn),
        layer_(read_experts(setup)) {
    if (setup.geometry.features().shared_expert) {
      shared_gate_ = setup.matrix("ffn_gate_inp_shexp", width_, 1);
      shared_.emplace(setup, setup.geometry.experts.shared_ffn, "_shexp");
    }
    setup.shape.layer_multiply_adds += 3ULL * used_ * width_ * hidden_;
    setup.shape.experts.per_layer = experts_;
    setup.shape.experts.used = used_;
    setup.shape.experts.layers.push_back(layer_);
  }

  void run(BlockContext& context, In<float> input, Target target) const override {
    const int32_t rows = context.batch.size();
    const uint64_t choice_count = context.batch.rows.count * used_;
    const Out<float> logits = context.take(experts_);
    const Out<float> shared_gate = context.take(shared_ ? 1 : 0);
    const Out<float> shared = context.take(shared_ ? width_ : 0);
    const Out<float> outputs = context.arena.take<float>(choice_count * width_);
    const auto choices = context.arena.take<ops::Choice>(choice_count);
    const auto members = context.arena.take<int32_t>(choice_count);
    const auto groups =
        context.arena.take<ops::ExpertGroup>(std::min<uint64_t>(experts_, choice_count));

    if (shared_) {
      context.multiply(input, {{layer_.router, logits}, {shared_gate_, shared_gate}});
    } else {
      context.multiply(input, {{layer_.router, logits}});
    }
    context.program.add(ops::Route{.rows = rows,
                                   .experts = experts_,
                                   .used = used_,
                                   .logits = logits,
                                   .choices = choices,
                                   .groups = groups,
                                   .members = members,
                                   .input = input});
    if (shared_) shared_->run(context, input, {shared});
    context.program.add(ops::Experts{
        .pass = context.batch.pass,
        .rows = rows,
        .used = used_,
        .input = input,
        .groups = groups,
        .members = members,
        .expert_count = experts_,
        .gate = layer_.gate,
        .up = layer_.up,
        .down = layer_.down,
        .outputs = outputs,
        .scratch = context.scratch(ops::experts_scratch_bytes(rows, used_, width_, hidden_))});
    context.program.add(ops::CombineExperts{.rows = rows,
                                            .used = used_,
                                            .width = width_,
                                            .choices = choices,
                                            .device_outputs = outputs,
                                            .shared = shared,
                                            .shared_gate = shared_gate,
                                            .output = target.output,
                                            .accumulate = target.accumulate});
  }

 private:
  int32_t width_, experts_, used_, hidden_;
  ExpertLayer layer_;
  ops::Matrix shared_gate_;
  std::optional<FeedForward> shared_;
};

}  // namespace

std::unique_ptr<Block> make_feed_forward(const BlockSetup& setup) {
  return std::make_unique<FeedForward>(setup, setup.geometry.ffn, "");
}

std::unique_ptr<Block> make_mixture(const BlockSetup& setup) {
  return std::make_unique<Mixture>(setup);
}

}  // namespace varve::transformer
