// From a Geometry to a file's keys.
#include <numeric>

#include "engine/formats/gguf/geometry.h"

namespace varve::arch {
namespace {

// Sets keys under the architecture's prefix.
struct Keys {
  gguf::Metadata& metadata;
  Architecture architecture;

  void set(std::string_view key, gguf::Value value) const {
    metadata.set(fmt::format("{}.{}", name_of(architecture), key), std::move(value));
  }
  // llama.cpp wants sizes unsigned, and numbers in single precision.
  void set(std::string_view key, int32_t size) const {
    set(key, gguf::Value(static_cast<uint32_t>(size)));
  }
  void set(std::string_view key, double number) const {
    set(key, gguf::Value(static_cast<float>(number)));
  }
};

void describe_attention(const Keys& keys, const Attention& attention) {
  keys.set("attention.head_count", attention.heads);
  keys.set("attention.head_count_kv", attention.kv_heads);
  keys.set("attention.key_length", attention.head_size);
  keys.set("attention.value_length", attention.head_size);
  keys.set("rope.dimension_count", attention.rope_size);
  keys.set("rope.freq_base", attention.rope_base);
  if (!attention.rope_sections.empty()) {
    keys.set("rope.dimension_sections", attention.rope_sections);
  }
  const RopeScaling& scaling = attention.scaling;
  if (scaling.kind == RopeScaling::Kind::none) return;
  const bool yarn = scaling.kind == RopeScaling::Kind::yarn;
  keys.set("rope.scaling.type", std::string(yarn ? "yarn" : "linear"));
  keys.set("rope.scaling.factor", scaling.factor);
  if (!yarn) return;
  keys.set("rope.scaling.original_context_length", scaling.original_context);
  keys.set("rope.scaling.yarn_beta_fast", scaling.beta_fast);
  keys.set("rope.scaling.yarn_beta_slow", scaling.beta_slow);
  if (scaling.magnitude > 0) keys.set("rope.scaling.yarn_attn_factor", scaling.magnitude);
}

void describe_delta_net(const Keys& keys, const DeltaNet& net) {
  keys.set("full_attention_interval", net.attention_interval);
  keys.set("ssm.conv_kernel", net.conv_kernel);
  keys.set("ssm.state_size", net.head_size);
  keys.set("ssm.group_count", net.key_heads);
  keys.set("ssm.time_step_rank", net.value_heads);
  keys.set("ssm.inner_size", net.value_heads * net.head_size);
}

void describe_experts(const Keys& keys, const Experts& experts, bool shared) {
  keys.set("expert_count", experts.count);
  keys.set("expert_used_count", experts.used);
  keys.set("expert_feed_forward_length", experts.ffn);
  if (shared) {
    keys.set("expert_shared_feed_forward_length", experts.shared_ffn);
  } else {
    keys.set("feed_forward_length", experts.ffn);  // where llama.cpp looks for Granite's
  }
}

void describe_multipliers(const Keys& keys, const Multipliers& multipliers) {
  keys.set("embedding_scale", multipliers.embedding);
  keys.set("residual_scale", multipliers.branch);
  if (multipliers.attention > 0) keys.set("attention.scale", multipliers.attention);
  keys.set("logit_scale", multipliers.logit_divisor);
}

void describe_indexer(const Keys& keys, const Geometry& geometry) {
  keys.set("attention.indexer.head_count", geometry.indexer.heads);
  keys.set("attention.indexer.key_length", geometry.indexer.head_size);
  keys.set("attention.indexer.top_k", geometry.indexer.budget_tokens);
  std::vector<int32_t> ratios(geometry.blocks());
  for (int32_t layer = 0; layer < geometry.blocks(); ++layer) {
    if (geometry.has_attention(layer)) ratios[layer] = geometry.indexer.block_tokens;
  }
  keys.set("attention.compress_ratios", std::move(ratios));
}

void describe_ngrams(const Keys& keys, const NgramTable& table) {
  const auto longest = static_cast<int32_t>(table.multipliers.size());
  std::vector<uint64_t> offsets(table.head_rows.size());
  std::exclusive_scan(table.head_rows.begin(), table.head_rows.end(), offsets.begin(), uint64_t{0});
  keys.set("embedding_length_per_layer_input", table.row_size);
  keys.set("ple.layers", std::vector{table.layer});
  keys.set("ple.ngram_size", longest);
  keys.set("ple.heads_per_ngram", static_cast<int32_t>(table.head_rows.size()) / (longest - 1));
  keys.set("ple.conv_kernel", table.conv_kernel);
  keys.set("ple.eos_token_id", table.boundary_token);
  if (table.image_token != 0) keys.set("ple.image_token_id", table.image_token);
  keys.set("ple.layer_multipliers", table.multipliers);
  keys.set("ple.head_vocab_sizes", table.head_rows);
  keys.set("ple.head_offsets", std::move(offsets));
}

}  // namespace

gguf::Metadata metadata_of(const Geometry& geometry) {
  gguf::Metadata metadata;
  metadata.set("general.architecture", std::string(name_of(geometry.architecture)));
  metadata.set("general.type", std::string("model"));
  metadata.set("general.quantization_version", uint32_t{2});

  const Features& features = geometry.features();
  const Keys keys{metadata, geometry.architecture};
  keys.set("block_count", geometry.blocks());
  keys.set("context_length", geometry.context);
  keys.set("embedding_length", geometry.width);
  keys.set("attention.layer_norm_rms_epsilon", geometry.norm_epsilon);
  describe_attention(keys, geometry.attention);
  if (features.delta_net) describe_delta_net(keys, geometry.delta_net);
  if (features.experts) {
    describe_experts(keys, geometry.experts, features.shared_expert);
  } else {
    keys.set("feed_forward_length", geometry.ffn);
  }
  if (features.hyper_connections) {
    keys.set("hyper_connection.count", geometry.streams.count);
    keys.set("hyper_connection.low_rank", geometry.streams.rank);
  }
  if (features.sparse_attention) describe_indexer(keys, geometry);
  if (features.multipliers) describe_multipliers(keys, geometry.multipliers);
  if (geometry.has_ngram_table()) describe_ngrams(keys, geometry.ngrams);
  if (geometry.mtp_layers > 0) keys.set("nextn_predict_layers", geometry.mtp_layers);
  return metadata;
}

}  // namespace varve::arch
