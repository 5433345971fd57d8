#include "engine/formats/synth/encoder.h"

#include <cmath>

#include "engine/formats/gguf/writer.h"
#include "engine/seam/random.h"
#include "kernels/quant/convert.h"

namespace varve::synth {
namespace {

bool is_full_size(const arch::Geometry& model) { return model.width >= 1024; }

std::vector<gguf::TensorPlan> plan_encoder(const gguf::EncoderGeometry& geometry, TensorType type) {
  const uint64_t width = geometry.width;
  const uint64_t side = geometry.patch_side;
  const uint64_t places = geometry.table_side * geometry.table_side;
  std::vector<gguf::TensorPlan> plans = {
      {"v.patch_embd.weight", TensorType::f32, {side, side, 3, width}},
      {"v.patch_embd.weight.1", TensorType::f32, {side, side, 3, width}},
      {"v.patch_embd.bias", TensorType::f32, {width}},
      {"v.position_embd.weight", TensorType::f32, {width, places}}};
  const auto linear = [&](const std::string& name, uint64_t columns, uint64_t rows) {
    plans.push_back({name + ".weight", type, {columns, rows}});
    plans.push_back({name + ".bias", TensorType::f32, {rows}});
  };
  const auto norm = [&](const std::string& name) {
    plans.push_back({name + ".weight", TensorType::f32, {width}});
    plans.push_back({name + ".bias", TensorType::f32, {width}});
  };
  for (int32_t index = 0; index < geometry.blocks; ++index) {
    const std::string block = fmt::format("v.blk.{}.", index);
    norm(block + "ln1");
    linear(block + "attn_qkv", width, 3 * width);
    linear(block + "attn_out", width, width);
    norm(block + "ln2");
    linear(block + "ffn_up", width, geometry.ffn);
    linear(block + "ffn_down", geometry.ffn, width);
  }
  norm("v.post_ln");
  linear("mm.0", 4 * width, 4 * width);
  linear("mm.2", 4 * width, geometry.output_width);
  return plans;
}

// Matrices keep the scale of their inputs; gains are about 1 in size, and biases smaller.
float encoder_deviation(const gguf::TensorPlan& plan) {
  if (plan.name.ends_with(".bias")) return 0.1F;
  if (plan.shape.size() == 1 || plan.name == "v.position_embd.weight") return 1;
  uint64_t inputs = 1;
  for (size_t i = 0; i + 1 < plan.shape.size(); ++i) inputs *= plan.shape[i];
  return 1 / std::sqrt(static_cast<float>(inputs));
}

}  // namespace

gguf::EncoderGeometry encoder_for(const arch::Geometry& model) {
  const auto output = static_cast<int32_t>(model.width);
  if (is_full_size(model)) return {27, 1152, 16, 4304, 16, 48, output};
  return {2, 48, 2, 80, 4, 6, output};
}

Result<std::string> write_encoder(FileSystem& files, const std::string& path,
                                  const Recipe& recipe) {
  if (!recipe.geometry.features().pictures) {
    return make_error(ErrorCode::invalid_input, "{} has no picture encoder",
                      name_of(recipe.geometry.architecture));
  }
  const gguf::EncoderGeometry geometry = encoder_for(recipe.geometry);
  const std::vector<gguf::TensorPlan> plans =
      plan_encoder(geometry, is_full_size(recipe.geometry) ? TensorType::bf16 : TensorType::f32);
  const auto fill = [&](const gguf::ModelFile& model) -> Status {
    if (!recipe.weights) return {};
    for (const gguf::TensorPlan& plan : plans) {
      const gguf::Tensor& tensor = model.tensors.at(plan.name);
      std::vector<std::byte> bytes(tensor.bytes);
      quant::fill_random(plan.type, Random(recipe.seed).derive(plan.name).next(),
                         encoder_deviation(plan), bytes);
      VARVE_TRY(gguf::write_tensor(model, tensor, 0, bytes));
    }
    return {};
  };
  return gguf::write_model(files, path, gguf::metadata_of(geometry), plans, fill);
}

}  // namespace varve::synth
