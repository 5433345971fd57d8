#include "engine/formats/gguf/mmproj.h"

#include "engine/formats/gguf/geometry.h"

namespace varve::gguf {
namespace {

constexpr std::string_view kProjector = "qwen3vl_merger";

std::string vision_key(std::string_view key) { return fmt::format("clip.vision.{}", key); }

Result<int32_t> encoder_size(const Metadata& encoder, std::string_view key, int32_t high,
                             int32_t step = 1) {
  VARVE_ASSIGN(const int64_t size, encoder.integer(vision_key(key)));
  if (size >= step && size <= high && size % step == 0) return static_cast<int32_t>(size);
  return make_error(ErrorCode::unsupported, "{} is {}; it must be a multiple of {} up to {}",
                    vision_key(key), size, step, high);
}

Result<std::array<float, 3>> by_colour(const Metadata& encoder, std::string_view key) {
  const auto found = encoder.entries().find(vision_key(key));
  const auto* values =
      found == encoder.entries().end() ? nullptr : std::get_if<std::vector<float>>(&found->second);
  if (values == nullptr || values->size() != 3) {
    return make_error(ErrorCode::invalid_input, "{} must be 3 numbers", vision_key(key));
  }
  return std::array{(*values)[0], (*values)[1], (*values)[2]};
}

// The kernels let a head's pairs follow time, row and column in turn.
Status check_model_takes(const Metadata& model, int32_t width) {
  VARVE_ASSIGN(const arch::Geometry geometry, arch::read_geometry(model));
  if (!geometry.features().pictures) {
    return make_error(ErrorCode::unsupported, "a {} model cannot see pictures",
                      name_of(geometry.architecture));
  }
  if (geometry.width != width) {
    return make_error(ErrorCode::invalid_input, "it is for a model of width {}, not {}", width,
                      geometry.width);
  }
  const std::vector<int32_t>& sections = geometry.attention.rope_sections;
  const int32_t pairs = geometry.attention.rope_size / 2;
  if (sections.size() < 3 || sections[1] < (pairs + 1) / 3 || sections[2] < pairs / 3) {
    return make_error(ErrorCode::unsupported, "the model's RoPE sections are not even thirds");
  }
  return {};
}

}  // namespace

Result<EncoderGeometry> read_encoder_geometry(const Metadata& encoder, const Metadata& model) {
  VARVE_ASSIGN(const std::string projector, encoder.text("clip.projector_type", ""));
  if (projector.empty()) return Error{ErrorCode::invalid_input, "it is no picture encoder"};
  if (projector != kProjector) {
    return make_error(ErrorCode::unsupported, "its projector is {:.40}; varve runs {}", projector,
                      kProjector);
  }
  EncoderGeometry geometry;
  VARVE_ASSIGN(geometry.blocks, encoder_size(encoder, "block_count", 256));
  VARVE_ASSIGN(geometry.width, encoder_size(encoder, "embedding_length", 8192, 16));
  VARVE_ASSIGN(geometry.heads, encoder_size(encoder, "attention.head_count", 128));
  VARVE_ASSIGN(geometry.ffn, encoder_size(encoder, "feed_forward_length", 32768, 16));
  VARVE_ASSIGN(geometry.patch_side, encoder_size(encoder, "patch_size", 32, 4));
  VARVE_ASSIGN(geometry.output_width, encoder_size(encoder, "projection_dim", 65536));
  VARVE_TRY(encoder_size(encoder, "spatial_merge_size", 2, 2));
  VARVE_ASSIGN(const int32_t image, encoder_size(encoder, "image_size", 2048, geometry.patch_side));
  geometry.table_side = image / geometry.patch_side;
  VARVE_ASSIGN(const double epsilon, encoder.number(vision_key("attention.layer_norm_epsilon")));
  geometry.epsilon = static_cast<float>(epsilon);
  VARVE_ASSIGN(geometry.mean, by_colour(encoder, "image_mean"));
  VARVE_ASSIGN(geometry.deviation, by_colour(encoder, "image_std"));
  VARVE_TRY(check_model_takes(model, geometry.output_width));
  return geometry;
}

Metadata metadata_of(const EncoderGeometry& geometry) {
  Metadata metadata;
  metadata.set("general.architecture", std::string("clip"));
  metadata.set("general.type", std::string("mmproj"));
  metadata.set("clip.has_vision_encoder", true);
  metadata.set("clip.projector_type", std::string(kProjector));
  metadata.set("clip.use_gelu", true);
  const auto set_size = [&](std::string_view key, int32_t size) {
    metadata.set(vision_key(key), static_cast<uint32_t>(size));
  };
  set_size("block_count", geometry.blocks);
  set_size("embedding_length", geometry.width);
  set_size("attention.head_count", geometry.heads);
  set_size("feed_forward_length", geometry.ffn);
  set_size("patch_size", geometry.patch_side);
  set_size("projection_dim", geometry.output_width);
  set_size("spatial_merge_size", 2);
  set_size("image_size", geometry.table_side * geometry.patch_side);
  metadata.set(vision_key("attention.layer_norm_epsilon"), geometry.epsilon);
  metadata.set(vision_key("image_mean"),
               std::vector<float>(geometry.mean.begin(), geometry.mean.end()));
  metadata.set(vision_key("image_std"),
               std::vector<float>(geometry.deviation.begin(), geometry.deviation.end()));
  return metadata;
}

Result<int32_t> attention_block_tokens(const Metadata& model) {
  VARVE_ASSIGN(const arch::Geometry geometry, arch::read_geometry(model));
  return geometry.features().sparse_attention ? geometry.indexer.block_tokens : 1;
}

}  // namespace varve::gguf
