#include "engine/model/vision_tower.h"

#include <algorithm>
#include <cmath>

namespace varve::vision {
namespace {

constexpr double kRopeBase = 10000;
// Of patches, in one attention: a CPU gets through these well within the watchdog's limit.
constexpr int32_t kMostPairs = 4096 * 4096;

int32_t values_in_a_patch(const gguf::EncoderGeometry& geometry) {
  return 3 * geometry.patch_side * geometry.patch_side;
}

}  // namespace

// The operations for one picture.
class Tower::Pass {
 public:
  Pass(const Tower& tower, ops::PatchGrid grid, Program& program)
      : tower_(tower),
        grid_(grid),
        program_(program),
        residual_(
            tower.residual_.first(static_cast<uint64_t>(grid.count()) * tower.geometry_.width)) {}

  void embed() {
    const gguf::EncoderGeometry& geometry = tower_.geometry_;
    ops::CutPatches cut{.grid = grid_,
                        .side = geometry.patch_side,
                        .pixels = tower_.pixels(grid_),
                        .output = tower_.wide_.first(static_cast<uint64_t>(grid_.count()) *
                                                     values_in_a_patch(geometry))};
    for (size_t colour = 0; colour < 3; ++colour) {
      cut.scale[colour] = 1 / (255 * geometry.deviation[colour]);
      cut.offset[colour] = -geometry.mean[colour] / geometry.deviation[colour];
    }
    program_.add(cut);
    apply(tower_.patches_, cut.output, residual_);
    program_.add(ops::AddPatchPositions{grid_, geometry.table_side, geometry.width,
                                        tower_.positions_, residual_});
  }

  void run(const Block& block) {
    const In<float> projected = multiply(block.qkv, normalize(block.attention_norm), tower_.wide_);
    add_to_residual(block.attention_output, attend(projected, block.qkv.bias));
    add_to_residual(block.down, apply(block.up, normalize(block.ffn_norm), tower_.wide_,
                                      ops::Activation::tanh_gelu));
  }

  // A token's four patches are consecutive, so together they are one row of the first product.
  In<float> merge() {
    const In<float> hidden =
        apply(tower_.merger_up_, normalize(tower_.merger_norm_), residual_, ops::Activation::gelu);
    return apply(tower_.merger_down_, hidden, tower_.wide_);
  }

 private:
  In<float> normalize(const Norm& norm) {
    const Out<float> output = tower_.narrow_.first(residual_.count);
    program_.add(ops::LayerNorm{residual_, norm.gain, norm.bias, output, tower_.geometry_.epsilon});
    return output;
  }

  // Without the bias, into the start of `room`.
  Out<float> multiply(const Linear& linear, In<float> input, Out<float> room,
                      bool accumulate = false) {
    const uint64_t rows = input.count / linear.weights.columns;
    const Out<float> output = room.first(rows * linear.weights.rows);
    program_.add(ops::MatMul{.pass = ops::Pass::prefill,
                             .rows = static_cast<int32_t>(rows),
                             .input = input,
                             .products = {{linear.weights, output}},
                             .product_count = 1,
                             .accumulate = accumulate,
                             .scratch = tower_.scratch_});
    return output;
  }

  In<float> apply(const Linear& linear, In<float> input, Out<float> room,
                  ops::Activation activation = ops::Activation::none) {
    const Out<float> output = multiply(linear, input, room);
    program_.add(ops::AddBias{output, linear.bias, activation});
    return output;
  }

  void add_to_residual(const Linear& linear, In<float> input) {
    program_.add(ops::AddBias{multiply(linear, input, residual_, true), linear.bias});
  }

  In<float> attend(In<float> projected, In<float> bias) {
    const ops::PatchHeads shape = tower_.heads_for(grid_);
    const Out<float> by_head = tower_.by_head_.first(shape.floats());
    program_.add(ops::TurnPatches{shape, projected, bias, tower_.frequencies_, by_head});
    const uint64_t width = tower_.geometry_.width;
    const int32_t step = kMostPairs / grid_.count();
    for (int32_t first = 0; first < grid_.count(); first += step) {
      const int32_t count = std::min(step, grid_.count() - first);
      program_.add(ops::PatchAttention{shape, by_head, first, count,
                                       tower_.narrow_.slice(first * width, count * width)});
    }
    return tower_.narrow_.first(residual_.count);
  }

  const Tower& tower_;
  ops::PatchGrid grid_;
  Program& program_;
  Out<float> residual_;
};

Result<Tower> Tower::build(const gguf::EncoderGeometry& geometry, int32_t most_tokens,
                           Weights& weights, Carver& workspace) {
  if (geometry.width % (4 * geometry.heads) != 0 ||
      geometry.width / geometry.heads > ops::kMaxPatchHeadSize) {
    return make_error(ErrorCode::unsupported,
                      "a width of {} in {} heads; a head must be a multiple of 4 up to {}",
                      geometry.width, geometry.heads, ops::kMaxPatchHeadSize);
  }
  Tower tower;
  tower.geometry_ = geometry;
  tower.read_weights(weights);
  VARVE_TRY(weights.check());
  tower.take_workspace(most_tokens, workspace);
  return tower;
}

void Tower::read_weights(Weights& weights) {
  const int32_t width = geometry_.width;
  const auto linear = [&](const std::string& name, int32_t columns, int32_t rows) {
    return Linear{weights.matrix(name + ".weight", columns, rows),
                  weights.floats(name + ".bias", rows)};
  };
  const auto norm = [&](const std::string& name) {
    return Norm{weights.floats(name + ".weight", width), weights.floats(name + ".bias", width)};
  };

  // There is a kernel for each of two frames of a video, and a still picture is both frames.
  const int32_t patch = values_in_a_patch(geometry_);
  std::vector<float> kernel = weights.read_floats("v.patch_embd.weight", patch * width);
  const std::vector<float> second = weights.read_floats("v.patch_embd.weight.1", patch * width);
  for (size_t i = 0; i < kernel.size(); ++i) kernel[i] += second[i];
  patches_ = {{TensorType::f32, width, patch, weights.constant(std::move(kernel)).bytes()},
              weights.floats("v.patch_embd.bias", width)};
  positions_ = weights.floats("v.position_embd.weight",
                              uint64_t{1} * geometry_.table_side * geometry_.table_side * width);
  std::vector<float> frequencies(width / geometry_.heads / 4);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] = static_cast<float>(std::pow(kRopeBase, -1.0 * i / frequencies.size()));
  }
  frequencies_ = weights.constant(std::move(frequencies));

  for (int32_t index = 0; index < geometry_.blocks; ++index) {
    const std::string block = fmt::format("v.blk.{}.", index);
    blocks_.push_back({norm(block + "ln1"), linear(block + "attn_qkv", width, 3 * width),
                       linear(block + "attn_out", width, width), norm(block + "ln2"),
                       linear(block + "ffn_up", width, geometry_.ffn),
                       linear(block + "ffn_down", geometry_.ffn, width)});
  }
  merger_norm_ = norm("v.post_ln");
  merger_up_ = linear("mm.0", 4 * width, 4 * width);
  merger_down_ = linear("mm.2", 4 * width, geometry_.output_width);
}

void Tower::take_workspace(int32_t most_tokens, Carver& workspace) {
  const ops::PatchGrid largest{2, 2 * most_tokens};
  const uint64_t patches = largest.count();
  const int32_t widest = std::max({values_in_a_patch(geometry_), 3 * geometry_.width, geometry_.ffn,
                                   (geometry_.output_width + 3) / 4});
  pixels_ = workspace.take<uint8_t>(patches * values_in_a_patch(geometry_));
  residual_ = workspace.take<float>(patches * geometry_.width);
  narrow_ = workspace.take<float>(patches * geometry_.width);
  wide_ = workspace.take<float>(patches * widest);
  // A product never runs between the two operations that use the heads.
  scratch_ = workspace.take<std::byte>(
      std::max({ops::matmul_scratch_bytes(patches, widest),
                ops::matmul_scratch_bytes(most_tokens, 4 * geometry_.width),
                heads_for(largest).floats() * sizeof(float)}));
  by_head_ = scratch_.as<float>();
}

ops::PatchHeads Tower::heads_for(ops::PatchGrid grid) const {
  return {grid, geometry_.heads, geometry_.width / geometry_.heads};
}

Out<uint8_t> Tower::pixels(ops::PatchGrid grid) const {
  return pixels_.first(static_cast<uint64_t>(grid.count()) * values_in_a_patch(geometry_));
}

In<float> Tower::encode(ops::PatchGrid grid, Program& program) const {
  Pass pass(*this, grid, program);
  program.label.layer = 0;
  pass.embed();
  for (const Block& block : blocks_) {
    pass.run(block);
    ++program.label.layer;
  }
  return pass.merge();
}

}  // namespace varve::vision
