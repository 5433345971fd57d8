#pragma once

#include <array>
#include <string>
#include <string_view>

#include "engine/formats/gguf/metadata.h"

// The architectures that varve runs. Each is a row of features, from which the reader of a file's
// geometry, the transformer, conversion and synthesis all follow.
namespace varve::arch {

enum class Architecture {
  llama,
  qwen2,
  qwen3,
  qwen3moe,
  qwen3next,
  qwen35,
  qwen35moe,
  qwen4exp,
  granitemoe,
};

struct Features {
  Architecture architecture;
  std::string_view name;        // general.architecture in a GGUF file
  std::string_view model_type;  // in transformers' config.json

  // Attention
  bool adjacent_rope = false;  // files put a RoPE pair side by side, not half a head apart
  bool rope_factors = false;   // files may hold a divisor for each frequency, as Llama 3 does
  bool qkv_bias = false;
  bool qk_norm = false;          // each head's queries and keys are normalised
  bool gated_attention = false;  // attn_q also gives a gate for the output
  bool sparse_attention = false;
  bool pictures = false;  // RoPE has sections for time, row and column

  // Most layers have a gated delta net in place of attention.
  bool delta_net = false;
  bool grouped_value_heads = false;  // by key head, as are the rows of its input matrices
  bool sigmoid_delta_gate = false;   // in place of SiLU

  // Feed-forward
  bool experts = false;
  bool shared_expert = false;

  // The residual
  bool hyper_connections = false;
  bool ngram_table = false;
  bool multipliers = false;  // keys scale the embedding, branches, attention scores and logits
  bool mtp = false;          // may come with a layer that drafts tokens

  // Names and conventions of stored tensors
  std::string_view ffn_norm = "ffn_norm";
  bool zero_centred_norms = false;  // a checkpoint holds each gain less one
  std::string_view router_source = "mlp.gate";
  std::string_view gate_up_source = "mlp.experts.gate_up_proj";
  std::string_view down_source = "mlp.experts.down_proj";
};

// In the order of the enum.
inline constexpr auto kArchitectures = std::to_array<Features>({
    {.architecture = Architecture::llama,
     .name = "llama",
     .model_type = "llama",
     .adjacent_rope = true,
     .rope_factors = true},
    {.architecture = Architecture::qwen2, .name = "qwen2", .model_type = "qwen2", .qkv_bias = true},
    {.architecture = Architecture::qwen3, .name = "qwen3", .model_type = "qwen3", .qk_norm = true},
    {.architecture = Architecture::qwen3moe,
     .name = "qwen3moe",
     .model_type = "qwen3_moe",
     .qk_norm = true,
     .experts = true},
    {.architecture = Architecture::qwen3next,
     .name = "qwen3next",
     .model_type = "qwen3_next",
     .qk_norm = true,
     .gated_attention = true,
     .delta_net = true,
     .grouped_value_heads = true,
     .experts = true,
     .shared_expert = true,
     .mtp = true,
     .ffn_norm = "post_attention_norm",
     .zero_centred_norms = true},
    {.architecture = Architecture::qwen35,
     .name = "qwen35",
     .model_type = "qwen3_5",
     .qk_norm = true,
     .gated_attention = true,
     .pictures = true,
     .delta_net = true,
     .mtp = true,
     .ffn_norm = "post_attention_norm",
     .zero_centred_norms = true},
    {.architecture = Architecture::qwen35moe,
     .name = "qwen35moe",
     .model_type = "qwen3_5_moe",
     .qk_norm = true,
     .gated_attention = true,
     .pictures = true,
     .delta_net = true,
     .experts = true,
     .shared_expert = true,
     .mtp = true,
     .ffn_norm = "post_attention_norm",
     .zero_centred_norms = true},
    {.architecture = Architecture::qwen4exp,
     .name = "qwen4exp",
     .model_type = "qwen4_exp",
     .qk_norm = true,
     .gated_attention = true,
     .sparse_attention = true,
     .pictures = true,
     .delta_net = true,
     .sigmoid_delta_gate = true,
     .experts = true,
     .shared_expert = true,
     .hyper_connections = true,
     .ngram_table = true,
     .mtp = true,
     .zero_centred_norms = true},
    {.architecture = Architecture::granitemoe,
     .name = "granitemoe",
     .model_type = "granitemoe",
     .adjacent_rope = true,
     .experts = true,
     .multipliers = true,
     .router_source = "block_sparse_moe.router.layer",
     .gate_up_source = "block_sparse_moe.input_linear.weight",
     .down_source = "block_sparse_moe.output_linear.weight"},
});

constexpr const Features& features_of(Architecture architecture) {
  return kArchitectures[static_cast<size_t>(architecture)];
}

constexpr std::string_view name_of(Architecture architecture) {
  return features_of(architecture).name;
}

// "llama, qwen2, ...", from that column of the table.
std::string architecture_names(std::string_view Features::* column = &Features::name);

// These name an architecture that varve does not run, and those that it does.
Result<Architecture> parse_architecture(std::string_view name);
Result<Architecture> architecture_of(const gguf::Metadata& metadata);

// False also for an architecture that varve does not run.
bool has_experts(const gguf::Metadata& metadata);

}  // namespace varve::arch
