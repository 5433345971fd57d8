#include "engine/formats/convert/convert.h"

#include <algorithm>

#include "engine/formats/convert/checkpoint.h"
#include "engine/formats/convert/config.h"
#include "engine/formats/convert/tokenizer.h"
#include "engine/formats/gguf/writer.h"
#include "kernels/quant/convert.h"

namespace varve::convert {
namespace {

using arch::Role;
using arch::TensorLayout;

constexpr auto kSettingsFiles =
    std::to_array<std::string_view>({"config.json", "generation_config.json", "tokenizer.json",
                                     "tokenizer_config.json", "chat_template.jinja"});

struct Settings {
  arch::Geometry geometry;
  gguf::Metadata metadata;
};

Result<Settings> read_settings(FileSystem& files, const std::string& folder) {
  const std::string path = folder + "/config.json";
  VARVE_ASSIGN(const auto config, read_json_file(files, path));
  Result<arch::Geometry> geometry = read_geometry(config->root());
  if (!geometry.ok()) return geometry.error().within(path);
  Settings settings{.geometry = *std::move(geometry)};
  VARVE_TRY(add_tokenizer(files, folder, text_config(config->root()), settings.geometry.vocabulary,
                          settings.metadata));
  return settings;
}

// Four bits in the tensors that make the logits cost more accuracy than they save space.
TensorType type_of(const TensorLayout& tensor, TensorType wanted) {
  const bool makes_logits = tensor.role == Role::embedding || tensor.role == Role::output;
  if (wanted == TensorType::q4_0 && makes_logits) wanted = TensorType::q8_0;
  const TensorType type = arch::type_in_model_of(wanted, tensor);
  return quant::can_quantize(type) ? type : TensorType::f16;
}

struct Plan {
  std::vector<gguf::TensorPlan> tensors;
  std::vector<SourceRows> sources;  // of each tensor
};

Result<SourceRows> take_source(Checkpoint& checkpoint, const arch::Geometry& geometry,
                               const TensorLayout& tensor) {
  if (tensor.role != Role::rope_factors) return checkpoint.take(tensor);
  const auto factors = std::as_bytes(std::span(geometry.attention.rope_factors));
  return SourceRows({}, {{TensorType::f32, factors, 1}});
}

Result<Plan> make_plan(Checkpoint& checkpoint, arch::Geometry& geometry,
                       std::optional<TensorType> type) {
  if (geometry.ngrams.row_size > 0) VARVE_TRY(checkpoint.take_ngram_buffers(geometry.ngrams));
  Plan plan;
  for (const TensorLayout& tensor : arch::tensors_of(geometry)) {
    VARVE_ASSIGN(SourceRows source, take_source(checkpoint, geometry, tensor));
    if (!type) type = source.stored_type();  // the embedding's
    plan.tensors.push_back({tensor.name, type_of(tensor, *type), tensor.shape});
    plan.sources.push_back(std::move(source));
  }
  VARVE_TRY(checkpoint.check_all_taken());
  return plan;
}

Status copy_tensor(const SourceRows& source, const gguf::ModelFile& model,
                   const gguf::Tensor& tensor, const std::function<void(uint64_t)>& count_bytes) {
  const uint64_t stride = row_bytes(tensor.type, tensor.shape[0]);
  const uint64_t piece_bytes = std::max<uint64_t>(1, kMiB / stride) * stride;
  std::vector<float> values(tensor.shape[0]);
  std::vector<std::byte> piece;
  for (uint64_t offset = 0; offset < tensor.bytes; offset += piece_bytes) {
    piece.resize(std::min(piece_bytes, tensor.bytes - offset));
    for (uint64_t at = 0; at < piece.size(); at += stride) {
      source.read((offset + at) / stride, values);
      quant::quantize(tensor.type, values, std::span(piece).subspan(at, stride));
    }
    VARVE_TRY(gguf::write_tensor(model, tensor, offset, piece));
    count_bytes(piece.size());
  }
  return {};
}

Status copy_tensors(const Plan& plan, const gguf::ModelFile& model, Progress& progress) {
  uint64_t total_bytes = 0;
  for (const auto& [name, tensor] : model.tensors) total_bytes += tensor.bytes;
  uint64_t done_bytes = 0;
  const auto count_bytes = [&](uint64_t bytes) {
    progress.advance("converting to GGUF", done_bytes += bytes, total_bytes);
  };
  for (size_t index = 0; index < plan.tensors.size(); ++index) {
    const gguf::Tensor& tensor = model.tensors.at(plan.tensors[index].name);
    VARVE_TRY(copy_tensor(plan.sources[index], model, tensor, count_bytes));
  }
  return {};
}

}  // namespace

bool is_checkpoint_file(std::string_view name) {
  return is_weights_file(name) || std::ranges::count(kSettingsFiles, name) > 0;
}

Status check_convertible(FileSystem& files, const std::string& folder) {
  return read_settings(files, folder).status();
}

Status convert_checkpoint(FileSystem& files, const Conversion& conversion, Progress& progress) {
  VARVE_ASSIGN(Settings settings, read_settings(files, conversion.folder));
  VARVE_ASSIGN(Safetensors stored, open_safetensors(files, conversion.folder));
  Checkpoint checkpoint(std::move(stored));
  const Result<Plan> plan = make_plan(checkpoint, settings.geometry, conversion.type);
  if (!plan.ok()) return plan.error().within(conversion.folder);

  const gguf::Metadata architecture = arch::metadata_of(settings.geometry);
  for (const auto& [key, value] : architecture.entries()) settings.metadata.set(key, value);
  settings.metadata.set("general.name", conversion.model_name);
  const auto fill = [&](const gguf::ModelFile& model) {
    return conversion.weights ? copy_tensors(*plan, model, progress) : Status();
  };
  return gguf::write_model(files, conversion.output, std::move(settings.metadata), plan->tensors,
                           fill)
      .status();
}

}  // namespace varve::convert
