#include "engine/formats/convert/config.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace varve::convert {
namespace {

using arch::Architecture;
using arch::Geometry;

constexpr int32_t kMaxLayers = 1024;
constexpr int32_t kMaxVocabulary = 1 << 22;
constexpr int32_t kMaxCount = 1 << 24;

// After a problem these give a harmless value, so that read_geometry() checks once, at its end.
int32_t count_of(const Field& field, std::optional<int32_t> fallback = {}) {
  if (fallback && !field.present()) return *fallback;
  return static_cast<int32_t>(field.required().integer(1, kMaxCount).value_or(1));
}

double positive(const Field& field, std::optional<double> fallback = {}) {
  if (fallback && !field.present()) return *fallback;
  return field.required().number(1e-30, 1e30).value_or(1);
}

std::string text_or(const Field& field, const std::string& fallback) {
  return field.present() ? field.text() : fallback;
}

void require(const Field& field, bool holds, ErrorCode code, std::string message) {
  if (!holds) field.fail({code, std::move(message)});
}

Architecture read_architecture(const Field& config) {
  const std::string type = config["model_type"].required().text();
  for (const arch::Features& row : arch::kArchitectures) {
    if (type == row.model_type || type == fmt::format("{}_text", row.model_type)) {
      return row.architecture;
    }
  }
  require(config, false, ErrorCode::unsupported,
          fmt::format("the model type '{:.64}' is not supported; {} are", type,
                      arch::architecture_names(&arch::Features::model_type)));
  return Architecture::llama;
}

void supports_only(const Field& config, bool holds, std::string_view what) {
  require(config, holds, ErrorCode::unsupported, fmt::format("only {} is supported", what));
}

// Llama 3 slows the frequencies whose waves are long against the original context.
std::vector<float> llama3_factors(const Field& rope, const arch::Attention& attention) {
  const double factor = positive(rope["factor"]);
  const double low = positive(rope["low_freq_factor"]);
  const double high = positive(rope["high_freq_factor"]);
  const double context = count_of(rope["original_max_position_embeddings"]);
  std::vector<float> factors;
  for (int32_t pair = 0; pair < attention.rope_size / 2; ++pair) {
    const double frequency = std::pow(attention.rope_base, -2.0 * pair / attention.rope_size);
    const double waves = context * frequency / (2 * std::numbers::pi);
    const double kept = waves >= high ? 1 : waves <= low ? 0 : (waves - low) / (high - low);
    factors.push_back(1 / (kept + (1 - kept) / factor));
  }
  return factors;
}

arch::RopeScaling read_yarn(const Field& rope, int32_t context) {
  require(rope, !rope["mscale"].present() && rope["truncate"].boolean().value_or(true),
          ErrorCode::unsupported, "YaRN with 'mscale' or without 'truncate' is not supported");
  return {.kind = arch::RopeScaling::Kind::yarn,
          .factor = positive(rope["factor"]),
          .original_context = count_of(rope["original_max_position_embeddings"], context),
          .beta_fast = positive(rope["beta_fast"], 32),
          .beta_slow = positive(rope["beta_slow"], 1),
          .magnitude = positive(rope["attention_factor"], 0)};
}

std::vector<int32_t> rope_sections(const Field& rope) {
  if (!rope["mrope_section"].present()) return {11, 11, 10, 0};
  std::vector<int64_t> sections = rope["mrope_section"].integers(0, kMaxCount);
  if (sections.size() != 3) rope["mrope_section"].reject("is not three integers");
  sections.resize(4);
  return {sections.begin(), sections.end()};
}

arch::Attention read_attention(const Field& config, const Geometry& geometry) {
  const arch::Features& features = geometry.features();
  arch::Attention attention;
  attention.heads = count_of(config["num_attention_heads"]);
  attention.kv_heads = count_of(config["num_key_value_heads"], attention.heads);
  attention.head_size = count_of(config["head_dim"], geometry.width / attention.heads);
  require(config, attention.heads % attention.kv_heads == 0, ErrorCode::invalid_input,
          "'num_attention_heads' is not a multiple of 'num_key_value_heads'");

  // transformers 5 gathers in rope_parameters what older versions kept in three places.
  const Field rope =
      config[config["rope_parameters"].present() ? "rope_parameters" : "rope_scaling"];
  const double turning =
      positive(rope["partial_rotary_factor"],
               positive(config["partial_rotary_factor"], features.delta_net ? 0.25 : 1));
  supports_only(config, features.delta_net ? turning <= 1 : turning == 1, "RoPE on whole heads");
  attention.rope_size = attention.head_size * std::min(turning, 1.0);
  require(config, attention.rope_size > 0 && attention.rope_size % 2 == 0, ErrorCode::invalid_input,
          "RoPE needs an even number of dimensions in each head");
  attention.rope_base = positive(rope["rope_theta"], positive(config["rope_theta"], 10000));
  if (features.pictures) attention.rope_sections = rope_sections(rope);

  const std::string type = text_or(rope["rope_type"], text_or(rope["type"], "default"));
  if (type == "llama3" && features.rope_factors) {
    attention.rope_factors = llama3_factors(rope, attention);
  } else if (type == "yarn") {
    attention.scaling = read_yarn(rope, count_of(config["max_position_embeddings"]));
  } else if (type == "linear") {
    attention.scaling = {arch::RopeScaling::Kind::linear, positive(rope["factor"])};
  } else {
    require(config, type == "default", ErrorCode::unsupported,
            fmt::format("the RoPE type '{}' is not supported", type));
  }
  return attention;
}

int32_t attention_interval(const Field& config) {
  if (!config["layer_types"].is_array()) return count_of(config["full_attention_interval"], 4);
  const std::vector<Field> types = config["layer_types"].items();
  size_t interval = 1;
  while (interval <= types.size() && types[interval - 1].text() == "linear_attention") ++interval;
  for (size_t layer = 0; layer < types.size(); ++layer) {
    supports_only(config,
                  (types[layer].text() != "linear_attention") == ((layer + 1) % interval == 0),
                  "attention at regular intervals in 'layer_types'");
  }
  return static_cast<int32_t>(interval);
}

arch::DeltaNet read_delta_net(const Field& config) {
  const arch::DeltaNet net = {
      .attention_interval = attention_interval(config),
      .key_heads = count_of(config["linear_num_key_heads"]),
      .value_heads = count_of(config["linear_num_value_heads"]),
      .head_size = count_of(config["linear_key_head_dim"]),
      .conv_kernel = count_of(config["linear_conv_kernel_dim"], 4),
  };
  supports_only(config, count_of(config["linear_value_head_dim"]) == net.head_size,
                "'linear_value_head_dim' equal to 'linear_key_head_dim'");
  require(config, net.value_heads % net.key_heads == 0, ErrorCode::invalid_input,
          "'linear_num_value_heads' is not a multiple of 'linear_num_key_heads'");
  return net;
}

arch::Experts read_experts(const Field& config, const arch::Features& features) {
  supports_only(config, config["norm_topk_prob"].boolean().value_or(true),
                "'norm_topk_prob': true");
  supports_only(
      config,
      count_of(config["decoder_sparse_step"], 1) == 1 && config["mlp_only_layers"].items().empty(),
      "a model with experts in every layer");
  const auto either = [&](std::string_view usual, std::string_view other) {
    return count_of(config[config[usual].present() || !config[other].present() ? usual : other]);
  };
  return {.count = either("num_experts", "num_local_experts"),
          .used = count_of(config["num_experts_per_tok"]),
          .ffn = either("moe_intermediate_size", "intermediate_size"),
          .shared_ffn =
              features.shared_expert ? count_of(config["shared_expert_intermediate_size"]) : 0};
}

arch::Multipliers read_multipliers(const Field& config) {
  const auto number = [&](std::string_view key) {
    return static_cast<float>(positive(config[key], 1));
  };
  return {.embedding = number("embedding_multiplier"),
          .branch = number("residual_multiplier"),
          .attention = number("attention_multiplier"),
          .logit_divisor = number("logits_scaling")};
}

arch::Indexer read_indexer(const Field& config) {
  return {.heads = count_of(config["indexer_n_heads"]),
          .head_size = count_of(config["indexer_head_dim"]),
          .block_tokens = count_of(config["indexer_compress_ratio"]),
          .budget_tokens = count_of(config["indexer_budget"])};
}

void read_ngram_table(const Field& config, Geometry& geometry) {
  const std::vector<int64_t> layers = config["ple_layer_ids"].integers(INT64_MIN, INT64_MAX);
  if (layers.empty()) return;
  const bool one_layer = layers.size() == 1 && layers[0] >= 1 && layers[0] <= geometry.layers;
  supports_only(config, one_layer, "one of the model's layers in 'ple_layer_ids'");
  const Field ends = config["eos_token_id"];
  const auto boundary = (ends.is_array() ? ends.item(0) : ends).integer(0, INT32_MAX);
  require(config, boundary.has_value(), ErrorCode::invalid_input,
          "the n-gram table needs 'eos_token_id'");
  if (!one_layer || !boundary) return;
  const int64_t heads = int64_t{std::max(count_of(config["ngram_size"], 3) - 1, 1)} *
                        count_of(config["heads_per_ngram"], 8);
  geometry.ngrams = {
      .layer = static_cast<int32_t>(layers[0] - 1),
      .row_size = static_cast<int32_t>(count_of(config["ple_embed_dim"], geometry.width) / heads),
      .conv_kernel = count_of(config["ple_conv_kernel_size"], 4),
      .boundary_token = static_cast<int32_t>(*boundary)};
}

}  // namespace

Field text_config(const Field& config) {
  const Field inner = config["text_config"];
  return inner.is_object() ? inner : config;
}

Result<Geometry> read_geometry(const Field& config) {
  const Field text = text_config(config);
  Geometry geometry{.architecture = read_architecture(config)};
  supports_only(config, !config["quantization_config"].present(), "an unquantised checkpoint");
  supports_only(text, text_or(text["hidden_act"], "silu") == "silu", "'hidden_act': \"silu\"");
  supports_only(text, !text["use_sliding_window"].boolean().value_or(false),
                "attention without a sliding window");

  geometry.vocabulary = count_of(text["vocab_size"]);
  geometry.context = count_of(text["max_position_embeddings"]);
  geometry.layers = count_of(text["num_hidden_layers"]);
  geometry.width = count_of(text["hidden_size"]);
  geometry.norm_epsilon = positive(text["rms_norm_eps"], 1e-6);
  geometry.tied_output = config["tie_word_embeddings"].boolean().value_or(
      text["tie_word_embeddings"].boolean().value_or(false));
  supports_only(
      text, geometry.layers <= kMaxLayers && geometry.vocabulary <= kMaxVocabulary,
      fmt::format("a model of up to {} layers and {} tokens", kMaxLayers, kMaxVocabulary));
  geometry.attention = read_attention(text, geometry);
  const arch::Features& features = geometry.features();
  if (features.delta_net) geometry.delta_net = read_delta_net(text);
  if (features.experts) {
    geometry.experts = read_experts(text, features);
  } else {
    geometry.ffn = count_of(text["intermediate_size"]);
  }
  if (features.sigmoid_delta_gate) {
    supports_only(text, text_or(text["output_gate_type"], "silu") == "sigmoid",
                  "'output_gate_type': \"sigmoid\"");
  }
  if (features.hyper_connections) {
    geometry.streams = {.count = count_of(text["hc_count"]), .rank = count_of(text["hc_lowrank"])};
  }
  if (features.sparse_attention) geometry.indexer = read_indexer(text);
  if (features.ngram_table) read_ngram_table(text, geometry);
  if (features.multipliers) geometry.multipliers = read_multipliers(text);
  geometry.ngrams.image_token = count_of(config["image_token_id"], 0);
  VARVE_TRY(config.problem());
  return geometry;
}

}  // namespace varve::convert
