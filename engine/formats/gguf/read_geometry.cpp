// From a file's keys to its Geometry.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "engine/formats/gguf/geometry.h"
#include "engine/formats/gguf/hyperparameters.h"
#include "kernels/ops/experts.h"
#include "kernels/ops/hyper.h"

namespace varve::arch {
namespace {

constexpr int32_t kMostBlocks = 1024;
constexpr int32_t kMostHeads = 256;
constexpr int32_t kMostTaps = 8;

int32_t read_head_size(Hyperparameters& keys, std::string_view key, int32_t largest,
                       std::optional<int32_t> fallback = {}) {
  const int32_t size = keys.count(key, largest, fallback);
  keys.require(size >= 32 && std::has_single_bit(static_cast<uint32_t>(size)),
               fmt::format("{} is {}, not a power of two from 32 to {}", key, size, largest));
  return size;
}

// The rows of all matrices are whole groups of 32.
int32_t read_width(Hyperparameters& keys, std::string_view key, int32_t largest = 1 << 16) {
  const int32_t width = keys.count(key, largest);
  keys.require(width % 32 == 0, fmt::format("{} is {}, not a multiple of 32", key, width));
  return width;
}

int32_t read_taps(Hyperparameters& keys, std::string_view key) {
  const int32_t taps = keys.count(key, kMostTaps);
  keys.require(taps >= 2, "a convolution of one token");
  return taps;
}

RopeScaling read_rope_scaling(Hyperparameters& keys, double base) {
  using Kind = RopeScaling::Kind;
  const std::string type =
      keys.text("rope.scaling.type", keys.has("rope.scaling.factor") ? "linear" : "none");
  keys.require(type == "none" || type == "linear" || type == "yarn",
               "RoPE scaling of type " + type);
  RopeScaling scaling;
  if (keys.has("rope.scaling.original_context_length")) {
    scaling.original_context = keys.count("rope.scaling.original_context_length", INT32_MAX);
  }
  if (type == "none") return scaling;
  scaling.kind = type == "yarn" ? Kind::yarn : Kind::linear;
  scaling.factor = keys.number("rope.scaling.factor", 1);
  if (scaling.kind == Kind::linear) return scaling;

  keys.require(base > 1, "YaRN with a RoPE base of 1 or less");
  keys.require(!keys.has("rope.scaling.yarn_log_multiplier"), "YaRN with a log multiplier");
  keys.require(keys.flag("rope.scaling.yarn_truncate", true), "YaRN without truncation");
  keys.require(keys.number("rope.scaling.yarn_ext_factor", 1) == 1,
               "YaRN with an extrapolation factor");
  scaling.beta_fast = keys.number("rope.scaling.yarn_beta_fast", scaling.beta_fast);
  scaling.beta_slow = keys.number("rope.scaling.yarn_beta_slow", scaling.beta_slow);
  // Sharpens attention, which a longer context flattens.
  const double usual = 1 + 0.1 * std::log(std::max(scaling.factor, 1.0));
  scaling.magnitude = keys.number("rope.scaling.yarn_attn_factor", usual) *
                      keys.number("rope.scaling.attn_factor", 1);
  return scaling;
}

Attention read_attention(Hyperparameters& keys, int32_t width) {
  Attention attention;
  attention.heads = keys.count("attention.head_count", kMostHeads);
  attention.kv_heads = keys.count("attention.head_count_kv", attention.heads, attention.heads);
  keys.require(attention.heads % attention.kv_heads == 0,
               "query heads are not a multiple of KV heads");
  const int32_t size = attention.head_size =
      read_head_size(keys, "attention.key_length", ops::kMaxHeadSize, width / attention.heads);
  keys.require(keys.count("attention.value_length", INT32_MAX, size) == size,
               "keys and values of different sizes");
  keys.require(keys.flag("attention.causal", true), "attention that is not causal");

  attention.rope_size = keys.count("rope.dimension_count", size, size);
  keys.require(attention.rope_size % 2 == 0, "an odd number of RoPE dimensions");
  attention.rope_base = static_cast<float>(keys.number("rope.freq_base", 10000));
  attention.scaling = read_rope_scaling(keys, attention.rope_base);
  if (keys.has("rope.dimension_sections")) {
    for (const int64_t pairs : keys.list("rope.dimension_sections", {}, ops::kMaxHeadSize)) {
      attention.rope_sections.push_back(static_cast<int32_t>(pairs));
    }
  }
  return attention;
}

DeltaNet read_delta_net(Hyperparameters& keys, int32_t blocks) {
  DeltaNet net{.attention_interval = keys.count("full_attention_interval", kMostBlocks, 4),
               .key_heads = keys.count("ssm.group_count", kMostHeads),
               .value_heads = keys.count("ssm.time_step_rank", kMostHeads),
               .head_size = read_head_size(keys, "ssm.state_size", 128),
               .conv_kernel = read_taps(keys, "ssm.conv_kernel")};
  keys.require(net.value_heads % net.key_heads == 0,
               "the delta net's value heads are not a multiple of its key heads");
  keys.require(keys.count("ssm.inner_size", 1 << 16) == net.value_heads * net.head_size,
               "the delta net's key and value heads differ in size");
  if (keys.has("attention.recurrent_layers")) {
    net.recurrent_layers = keys.list("attention.recurrent_layers", blocks, 1);
  }
  return net;
}

Experts read_experts(Hyperparameters& keys, const Features& features) {
  Experts experts{.count = keys.count("expert_count", ops::kMaxExperts)};
  experts.used = keys.count("expert_used_count", std::min(experts.count, ops::kMaxExpertsUsed));
  // Granite's files have no key of their own for it.
  const bool is_stated = keys.has("expert_feed_forward_length") || !keys.has("feed_forward_length");
  experts.ffn = read_width(keys, is_stated ? "expert_feed_forward_length" : "feed_forward_length");
  if (features.shared_expert) {
    experts.shared_ffn = read_width(keys, "expert_shared_feed_forward_length");
  }
  return experts;
}

Streams read_streams(Hyperparameters& keys) {
  const Streams streams{.count = keys.count("hyper_connection.count", ops::kMaxStreams),
                        .rank = read_width(keys, "hyper_connection.low_rank")};
  keys.require(streams.count >= 2, "a hyper-connection of one stream");
  return streams;
}

// A ratio of 0 marks a delta net, but llama.cpp's converter also writes it for sparse layers.
int32_t read_block_tokens(Hyperparameters& keys, int32_t blocks) {
  constexpr int32_t kPublishedRatio = 4;
  std::vector<int64_t> ratios = keys.list("attention.compress_ratios", blocks, 16);
  std::erase(ratios, 0);
  if (ratios.empty()) return kPublishedRatio;
  const auto tokens = static_cast<int32_t>(ratios.front());
  keys.require(std::ranges::count(ratios, tokens) == std::ssize(ratios),
               "sparse attention in blocks of several sizes");
  keys.require(tokens > 1 && std::has_single_bit(static_cast<uint32_t>(tokens)),
               fmt::format("sparse attention in blocks of {}, not 2, 4, 8 or 16", tokens));
  return tokens;
}

Indexer read_indexer(Hyperparameters& keys, int32_t blocks, const Attention& attention) {
  const Indexer indexer{
      .heads = keys.count("attention.indexer.head_count", 8),
      .head_size = read_head_size(keys, "attention.indexer.key_length", ops::kMaxHeadSize),
      .block_tokens = read_block_tokens(keys, blocks),
      .budget_tokens = keys.count("attention.indexer.top_k", 1 << 14)};
  keys.require(indexer.budget_tokens >= indexer.block_tokens,
               "the indexer's budget is less than a block");
  keys.require(attention.rope_size <= indexer.head_size,
               "the indexer's heads are smaller than RoPE turns");
  return indexer;
}

NgramTable read_ngram_table(Hyperparameters& keys, int32_t layers, int32_t vocabulary) {
  const auto list = [&](std::string_view key, size_t size, int64_t high) {
    const std::vector<int64_t> values = keys.list(key, size, high);
    return std::vector<uint64_t>(values.begin(), values.end());
  };
  const size_t length = keys.count("ple.ngram_size", 8);
  keys.require(length >= 2, "n-grams of one token");
  const size_t heads = (length - 1) * keys.count("ple.heads_per_ngram", 64);
  NgramTable table{.layer = static_cast<int32_t>(keys.list("ple.layers", 1, layers - 1).front()),
                   .row_size = read_width(keys, "embedding_length_per_layer_input"),
                   .conv_kernel = read_taps(keys, "ple.conv_kernel"),
                   .boundary_token = keys.index("ple.eos_token_id", vocabulary),
                   .multipliers = list("ple.layer_multipliers", length,
                                       std::numeric_limits<int64_t>::max() / vocabulary),
                   .head_rows = list("ple.head_vocab_sizes", heads, INT32_MAX),
                   .head_offsets = list("ple.head_offsets", heads, INT32_MAX)};
  for (size_t head = 0; head < heads; ++head) {
    keys.require(table.head_rows[head] > 0, "an n-gram head that is empty");
    table.rows = std::max(table.rows, table.head_offsets[head] + table.head_rows[head]);
  }
  keys.require(table.rows <= INT32_MAX, "an n-gram table of 2^31 rows or more");
  return table;
}

Multipliers read_multipliers(Hyperparameters& keys) {
  const auto number = [&](std::string_view key, float fallback) {
    return keys.has(key) ? static_cast<float>(keys.number(key)) : fallback;
  };
  return {.embedding = number("embedding_scale", 1),
          .branch = number("residual_scale", 1),
          .attention = number("attention.scale", 0),
          .logit_divisor = number("logit_scale", 1)};
}

}  // namespace

Result<Geometry> read_geometry(const gguf::Metadata& metadata) {
  Geometry geometry;
  VARVE_ASSIGN(geometry.architecture, architecture_of(metadata));
  const Features& features = geometry.features();
  Hyperparameters keys(metadata, features.name);
  // Such a file has the usual tensors, but their inputs must be rotated first.
  keys.require(!metadata.has("prism.hadamard.version"), "weights in a Hadamard basis");

  const int32_t blocks = keys.count("block_count", kMostBlocks);
  geometry.mtp_layers =
      keys.has("nextn_predict_layers") ? keys.index("nextn_predict_layers", blocks) : 0;
  geometry.layers = blocks - geometry.mtp_layers;
  geometry.context = keys.count("context_length", INT32_MAX);
  geometry.width = read_width(keys, "embedding_length");
  geometry.norm_epsilon = static_cast<float>(keys.number("attention.layer_norm_rms_epsilon"));
  geometry.attention = read_attention(keys, geometry.width);
  if (features.delta_net) geometry.delta_net = read_delta_net(keys, blocks);
  if (features.experts) {
    geometry.experts = read_experts(keys, features);
  } else {
    keys.require(!keys.has("expert_count") || keys.index("expert_count", INT32_MAX) == 0,
                 fmt::format("{} with experts", features.name));
    geometry.ffn = read_width(keys, "feed_forward_length", 1 << 18);
  }
  if (features.hyper_connections) geometry.streams = read_streams(keys);
  if (features.sparse_attention) geometry.indexer = read_indexer(keys, blocks, geometry.attention);
  if (features.multipliers) geometry.multipliers = read_multipliers(keys);
  VARVE_TRY(keys.status());

  VARVE_ASSIGN(const auto* tokens, metadata.texts("tokenizer.ggml.tokens"));
  geometry.vocabulary = static_cast<int32_t>(tokens->size());
  keys.require(geometry.vocabulary > 0, "an empty vocabulary");
  if (features.ngram_table && keys.has("ple.layers") && keys.status().ok()) {
    geometry.ngrams = read_ngram_table(keys, geometry.layers, geometry.vocabulary);
  }
  VARVE_TRY(keys.status());
  return geometry;
}

}  // namespace varve::arch
