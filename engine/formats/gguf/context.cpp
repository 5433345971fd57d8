#include "engine/formats/gguf/context.h"

#include <algorithm>

#include "engine/formats/gguf/geometry.h"

namespace varve::gguf {
namespace {

constexpr int64_t kLargestStreamedContext = 262144;

// The keys and values of a token in the layers that can be streamed; 0 if there is none.
double streamed_token_bytes(const arch::Geometry& geometry, ops::KvType kv_type) {
  if (!geometry.features().sparse_attention) return 0;
  double layers = 0;
  for (int32_t layer = 0; layer < geometry.blocks(); ++layer) {
    layers += geometry.has_attention(layer) ? 1 : 0;
  }
  const uint64_t head_bytes = ops::kv_head_bytes(kv_type, geometry.attention.head_size);
  return layers * 2 * geometry.attention.kv_heads * static_cast<double>(head_bytes);
}

}  // namespace

Status apply_rope_options(Metadata& metadata, const EngineOptions& options) {
  VARVE_ASSIGN(const arch::Architecture architecture, arch::architecture_of(metadata));
  const std::string type_key = fmt::format("{}.rope.scaling.type", name_of(architecture));
  const std::string factor_key = fmt::format("{}.rope.scaling.factor", name_of(architecture));
  VARVE_ASSIGN(const std::string own,
               metadata.text(type_key, metadata.has(factor_key) ? "linear" : "none"));
  if (options.rope_scale > 0) metadata.set(factor_key, options.rope_scale);
  if (options.rope_scaling == RopeChoice::as_file) {
    if (own == "none" && options.rope_scale > 0) {
      metadata.set(type_key, std::string(options.rope_scale > 1 ? "yarn" : "none"));
    }
    return {};
  }
  const std::string scaling(word_for(kRopeWords, options.rope_scaling));
  if (options.rope_scaling != RopeChoice::none && !metadata.has(factor_key)) {
    return make_error(ErrorCode::invalid_input,
                      "--rope-scaling {} needs --rope-scale, since the file gives no factor",
                      scaling);
  }
  metadata.set(type_key, scaling);
  return {};
}

Result<int64_t> longest_context(const Metadata& metadata) {
  VARVE_ASSIGN(const arch::Geometry geometry, arch::read_geometry(metadata));
  const arch::RopeScaling& scaling = geometry.attention.scaling;
  const int64_t trained =
      scaling.original_context > 0 ? scaling.original_context : geometry.context;
  if (trained < 2) {
    return make_error(ErrorCode::invalid_input, "its context length is {}", trained);
  }
  if (!(scaling.factor > 1)) return trained;
  return static_cast<int64_t>(
      std::min(static_cast<double>(trained) * scaling.factor, double{INT32_MAX}));
}

// Streamed KV takes RAM and next to no VRAM, so it may have a quarter of what the weights leave.
Result<int64_t> automatic_context(const ModelFile& file, const EngineOptions& options,
                                  MemoryReading ram) {
  VARVE_ASSIGN(const int64_t longest, longest_context(file.metadata));
  VARVE_ASSIGN(const arch::Geometry geometry, arch::read_geometry(file.metadata));
  const double token_bytes =
      options.kv_resident == 0 ? 0 : streamed_token_bytes(geometry, options.kv);
  const double room =
      (static_cast<double>(ram.total_bytes) - static_cast<double>(resident_bytes(file))) / 4;
  int64_t context = kLargestAutoContext;
  while (token_bytes > 0 && context < kLargestStreamedContext &&
         2 * static_cast<double>(context) * token_bytes <= room) {
    context *= 2;
  }
  return std::min(context, longest);
}

int64_t conversation_cache_mib(const ModelFile& file, const EngineOptions& options,
                               MemoryReading ram) {
  const uint64_t available = ram.available_bytes;
  if (options.conversation_cache_mib >= 0) {
    return std::min(options.conversation_cache_mib, static_cast<int64_t>(available / 4 * 3 / kMiB));
  }
  const uint64_t spare = available - std::min(resident_bytes(file), available);
  return static_cast<int64_t>(std::min(std::max(spare / 5 * 2, available / 32), 8 * kGiB) / kMiB);
}

}  // namespace varve::gguf
