#include "engine/formats/convert/config.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/formats/convert/json_fields.h"

namespace varve::convert {
namespace {

using arch::Architecture;
using arch::Geometry;
using nlohmann::json;

constexpr int32_t kMaxLayers = 1024;
constexpr int32_t kMaxVocabulary = 1 << 22;

Architecture read_architecture(const JsonFields& config) {
  const std::string type = config.text("model_type");
  for (const arch::Features& row : arch::kArchitectures) {
    if (type == row.model_type || type == fmt::format("{}_text", row.model_type)) {
      return row.architecture;
    }
  }
  config.require(false, ErrorCode::unsupported,
                 fmt::format("the model type '{:.64}' is not supported; {} are", type,
                             arch::architecture_names(&arch::Features::model_type)));
  return Architecture::llama;
}

void supports_only(const JsonFields& config, bool holds, std::string_view what) {
  config.require(holds, ErrorCode::unsupported, fmt::format("only {} is supported", what));
}

// Llama 3 slows the frequencies whose waves are long against the original context.
std::vector<float> llama3_factors(const JsonFields& rope, const arch::Attention& attention) {
  const double factor = rope.number("factor");
  const double low = rope.number("low_freq_factor");
  const double high = rope.number("high_freq_factor");
  const double context = rope.count("original_max_position_embeddings");
  std::vector<float> factors;
  for (int32_t pair = 0; pair < attention.rope_size / 2; ++pair) {
    const double frequency = std::pow(attention.rope_base, -2.0 * pair / attention.rope_size);
    const double waves = context * frequency / (2 * std::numbers::pi);
    const double kept = waves >= high ? 1 : waves <= low ? 0 : (waves - low) / (high - low);
    factors.push_back(1 / (kept + (1 - kept) / factor));
  }
  return factors;
}

arch::RopeScaling read_yarn(const JsonFields& rope, int32_t context) {
  rope.require(!rope.has("mscale") && rope.flag("truncate", true), ErrorCode::unsupported,
               "YaRN with 'mscale' or without 'truncate' is not supported");
  return {.kind = arch::RopeScaling::Kind::yarn,
          .factor = rope.number("factor"),
          .original_context = rope.count("original_max_position_embeddings", context),
          .beta_fast = rope.number("beta_fast", 32),
          .beta_slow = rope.number("beta_slow", 1),
          .magnitude = rope.number("attention_factor", 0)};
}

std::vector<int32_t> rope_sections(const JsonFields& rope) {
  std::vector<int32_t> sections = {11, 11, 10, 0};
  const json& given = rope.at("mrope_section");
  if (given.is_null()) return sections;
  const bool valid = given.is_array() && given.size() == 3 &&
                     std::ranges::all_of(given, &json::is_number_unsigned);
  rope.require(valid, ErrorCode::invalid_input, "'mrope_section' is not three integers");
  if (valid) std::ranges::copy(given, sections.begin());
  return sections;
}

arch::Attention read_attention(const JsonFields& config, const Geometry& geometry) {
  const arch::Features& features = geometry.features();
  arch::Attention attention;
  attention.heads = config.count("num_attention_heads");
  attention.kv_heads = config.count("num_key_value_heads", attention.heads);
  attention.head_size = config.count("head_dim", geometry.width / attention.heads);
  config.require(attention.heads % attention.kv_heads == 0, ErrorCode::invalid_input,
                 "'num_attention_heads' is not a multiple of 'num_key_value_heads'");

  // transformers 5 gathers in rope_parameters what older versions kept in three places.
  const JsonFields rope =
      config.inside(config.has("rope_parameters") ? "rope_parameters" : "rope_scaling");
  const double turning =
      rope.number("partial_rotary_factor",
                  config.number("partial_rotary_factor", features.delta_net ? 0.25 : 1));
  supports_only(config, features.delta_net ? turning <= 1 : turning == 1, "RoPE on whole heads");
  attention.rope_size = attention.head_size * std::min(turning, 1.0);
  config.require(attention.rope_size > 0 && attention.rope_size % 2 == 0, ErrorCode::invalid_input,
                 "RoPE needs an even number of dimensions in each head");
  attention.rope_base = rope.number("rope_theta", config.number("rope_theta", 10000));
  if (features.pictures) attention.rope_sections = rope_sections(rope);

  const std::string type = rope.text("rope_type", rope.text("type", "default"));
  if (type == "llama3" && geometry.architecture == Architecture::llama) {
    attention.rope_factors = llama3_factors(rope, attention);
  } else if (type == "yarn") {
    attention.scaling = read_yarn(rope, config.count("max_position_embeddings"));
  } else if (type == "linear") {
    attention.scaling = {arch::RopeScaling::Kind::linear, rope.number("factor")};
  } else {
    config.require(type == "default", ErrorCode::unsupported,
                   fmt::format("the RoPE type '{}' is not supported", type));
  }
  return attention;
}

int32_t attention_interval(const JsonFields& config) {
  const json& types = config.at("layer_types");
  if (!types.is_array()) return config.count("full_attention_interval", 4);
  size_t interval = 1;
  while (interval <= types.size() && types[interval - 1] == "linear_attention") ++interval;
  for (size_t layer = 0; layer < types.size(); ++layer) {
    supports_only(config, (types[layer] != "linear_attention") == ((layer + 1) % interval == 0),
                  "attention at regular intervals in 'layer_types'");
  }
  return static_cast<int32_t>(interval);
}

arch::DeltaNet read_delta_net(const JsonFields& config) {
  const arch::DeltaNet net = {
      .attention_interval = attention_interval(config),
      .key_heads = config.count("linear_num_key_heads"),
      .value_heads = config.count("linear_num_value_heads"),
      .head_size = config.count("linear_key_head_dim"),
      .conv_kernel = config.count("linear_conv_kernel_dim", 4),
  };
  supports_only(config, config.count("linear_value_head_dim") == net.head_size,
                "'linear_value_head_dim' equal to 'linear_key_head_dim'");
  config.require(net.value_heads % net.key_heads == 0, ErrorCode::invalid_input,
                 "'linear_num_value_heads' is not a multiple of 'linear_num_key_heads'");
  return net;
}

arch::Experts read_experts(const JsonFields& config, const arch::Features& features) {
  supports_only(config, config.flag("norm_topk_prob", true), "'norm_topk_prob': true");
  supports_only(config,
                config.count("decoder_sparse_step", 1) == 1 && config.at("mlp_only_layers").empty(),
                "a model with experts in every layer");
  const auto either = [&](std::string_view usual, std::string_view other) {
    return config.count(config.has(usual) || !config.has(other) ? usual : other);
  };
  return {
      .count = either("num_experts", "num_local_experts"),
      .used = config.count("num_experts_per_tok"),
      .ffn = either("moe_intermediate_size", "intermediate_size"),
      .shared_ffn = features.shared_expert ? config.count("shared_expert_intermediate_size") : 0};
}

arch::Multipliers read_multipliers(const JsonFields& config) {
  const auto number = [&](std::string_view key) {
    return static_cast<float>(config.number(key, 1));
  };
  return {.embedding = number("embedding_multiplier"),
          .branch = number("residual_multiplier"),
          .attention = number("attention_multiplier"),
          .logit_divisor = number("logits_scaling")};
}

arch::Indexer read_indexer(const JsonFields& config) {
  return {.heads = config.count("indexer_n_heads"),
          .head_size = config.count("indexer_head_dim"),
          .block_tokens = config.count("indexer_compress_ratio"),
          .budget_tokens = config.count("indexer_budget")};
}

void read_ngram_table(const JsonFields& config, Geometry& geometry) {
  const json& layers = config.at("ple_layer_ids");
  if (layers.empty()) return;
  const json& ends = config.at("eos_token_id");
  const json& boundary = ends.is_array() && !ends.empty() ? ends[0] : ends;
  const bool one_layer = layers.is_array() && layers.size() == 1 &&
                         layers[0].is_number_unsigned() && layers[0] >= 1 &&
                         layers[0] <= geometry.layers;
  supports_only(config, one_layer, "one of the model's layers in 'ple_layer_ids'");
  config.require(boundary.is_number_unsigned(), ErrorCode::invalid_input,
                 "the n-gram table needs 'eos_token_id'");
  if (!one_layer || !boundary.is_number_unsigned()) return;
  const int64_t heads =
      int64_t{std::max(config.count("ngram_size", 3) - 1, 1)} * config.count("heads_per_ngram", 8);
  geometry.ngrams = {
      .layer = layers[0].get<int32_t>() - 1,
      .row_size = static_cast<int32_t>(config.count("ple_embed_dim", geometry.width) / heads),
      .conv_kernel = config.count("ple_conv_kernel_size", 4),
      .boundary_token = boundary};
}

}  // namespace

const json& text_config(const json& config) {
  const json& inner = member(config, "text_config");
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): either result is part of `config`
  return inner.is_object() ? inner : config;
}

Result<Geometry> read_geometry(const json& config) {
  Status status;
  const JsonFields outer(config, status);
  const JsonFields text(text_config(config), status);
  Geometry geometry{.architecture = read_architecture(outer)};
  supports_only(outer, !outer.has("quantization_config"), "an unquantised checkpoint");
  supports_only(text, text.text("hidden_act", "silu") == "silu", "'hidden_act': \"silu\"");
  supports_only(text, !text.flag("use_sliding_window", false),
                "attention without a sliding window");

  geometry.vocabulary = text.count("vocab_size");
  geometry.context = text.count("max_position_embeddings");
  geometry.layers = text.count("num_hidden_layers");
  geometry.width = text.count("hidden_size");
  geometry.norm_epsilon = text.number("rms_norm_eps", 1e-6);
  geometry.tied_output = outer.flag("tie_word_embeddings", text.flag("tie_word_embeddings", false));
  supports_only(
      text, geometry.layers <= kMaxLayers && geometry.vocabulary <= kMaxVocabulary,
      fmt::format("a model of up to {} layers and {} tokens", kMaxLayers, kMaxVocabulary));
  geometry.attention = read_attention(text, geometry);
  const arch::Features& features = geometry.features();
  if (features.delta_net) geometry.delta_net = read_delta_net(text);
  if (features.experts) {
    geometry.experts = read_experts(text, features);
  } else {
    geometry.ffn = text.count("intermediate_size");
  }
  if (features.sigmoid_delta_gate) {
    supports_only(text, text.text("output_gate_type", "silu") == "sigmoid",
                  "'output_gate_type': \"sigmoid\"");
  }
  if (features.hyper_connections) {
    geometry.streams = {.count = text.count("hc_count"), .rank = text.count("hc_lowrank")};
  }
  if (features.sparse_attention) geometry.indexer = read_indexer(text);
  if (features.ngram_table) read_ngram_table(text, geometry);
  if (features.multipliers) geometry.multipliers = read_multipliers(text);
  geometry.ngrams.image_token = outer.count("image_token_id", 0);
  VARVE_TRY(status);
  return geometry;
}

}  // namespace varve::convert
