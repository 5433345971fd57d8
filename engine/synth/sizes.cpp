#include "engine/synth/synth.h"

namespace varve::synth {
namespace {

using layout::Geometry;

Geometry full_dense(Architecture architecture) {
  Geometry geometry{.architecture = architecture, .width = 4096};
  geometry.attention = {.heads = 32, .kv_heads = 8, .head_size = 128, .rope_size = 128};
  const bool is_llama = architecture == Architecture::llama;
  geometry.vocabulary = is_llama ? 128256 : 151936;
  geometry.context = is_llama ? 131072 : 40960;
  geometry.layers = is_llama ? 32 : 36;
  geometry.ffn = is_llama ? 14336 : 12288;
  geometry.norm_epsilon = is_llama ? 1e-5F : 1e-6F;
  geometry.attention.rope_base = is_llama ? 5e5F : 1e6F;
  return geometry;
}

Geometry full_hybrid(Architecture architecture, uint32_t layers, uint32_t width, uint32_t heads,
                     uint32_t value_heads) {
  return {
      .architecture = architecture,
      .vocabulary = 248320,
      .context = 262144,
      .layers = layers,
      .width = width,
      .attention = {.heads = heads,
                    .kv_heads = 2,
                    .head_size = 256,
                    .rope_size = 64,
                    .rope_base = 1e7F,
                    .rope_sections = {11, 11, 10, 0}},
      .delta_net = {.attention_interval = 4,
                    .key_heads = 16,
                    .value_heads = value_heads,
                    .head_size = 128},
  };
}

layout::NgramTable ngram_table(uint32_t row_size, uint64_t rows) {
  return {.layer = 1,
          .row_size = row_size,
          .rows = rows,
          .multipliers = {23703573157769, 20109073645365, 8052911324071}};
}

Geometry full_flash_next() {
  Geometry geometry = full_hybrid(Architecture::qwen4exp, 48, 2560, 24, 48);
  geometry.experts = {.count = 512, .used = 10, .ffn = 640, .shared_ffn = 640};
  geometry.streams = {.count = 4, .rank = 320};
  geometry.indexer = {.heads = 4, .head_size = 128, .block_tokens = 4, .budget_tokens = 2048};
  geometry.ngrams = ngram_table(160, 320'001'536);
  for (const int above : {3, 23, 33, 47, 59, 63, 69, 77, 81, 93, 107, 147, 153, 159, 161, 171}) {
    geometry.ngrams.head_rows.push_back(20'000'000 + above);
  }
  return geometry;
}

Geometry full_geometry(Architecture architecture) {
  if (architecture == Architecture::qwen4exp) return full_flash_next();
  if (architecture == Architecture::qwen35moe) {
    Geometry geometry = full_hybrid(architecture, 40, 2048, 16, 32);
    geometry.experts = {.count = 256, .used = 8, .ffn = 512, .shared_ffn = 512};
    return geometry;
  }
  if (architecture == Architecture::qwen35) {
    Geometry geometry = full_hybrid(architecture, 24, 1024, 8, 16);
    geometry.ffn = 3584;
    return geometry;
  }
  return full_dense(architecture);
}

}  // namespace

Recipe tiny(Architecture architecture, uint32_t width) {
  Geometry geometry{
      .architecture = architecture,
      .vocabulary = 384,
      .context = 2048,
      .layers = 2,
      .width = width,
      .ffn = 2 * width,
      .attention = {.heads = width / 16, .kv_heads = 2, .head_size = 32, .rope_size = 32},
  };
  if (!geometry.is_hybrid()) return {.geometry = geometry};

  geometry.layers = 4;
  geometry.attention.rope_size = 16;
  geometry.attention.rope_sections = {3, 3, 2, 0};
  geometry.delta_net = {
      .attention_interval = 4, .key_heads = 2, .value_heads = width / 16, .head_size = 32};
  geometry.experts = {.count = 16, .used = 3, .ffn = width, .shared_ffn = width};
  geometry.streams = {.count = 4, .rank = 32};
  geometry.indexer = {.heads = 4, .head_size = 32, .block_tokens = 4, .budget_tokens = 32};
  geometry.ngrams = ngram_table(32, 512);
  geometry.ngrams.head_rows = {101, 103, 107, 109};
  return {.geometry = geometry};
}

Recipe full(Architecture architecture) {
  return {.geometry = full_geometry(architecture),
          .pack = architecture == Architecture::qwen4exp ? "Q2_0" : "Q8_0",
          .end_token_gain = 1};
}

}  // namespace varve::synth
