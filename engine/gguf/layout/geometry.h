#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "engine/gguf/metadata.h"

// How each architecture lies in a GGUF file, for the code that writes one. Keys and tensor names
// are llama.cpp's.
namespace varve::layout {

enum class Architecture { llama, qwen3, qwen35, qwen35moe, qwen4exp };

constexpr bool is_hybrid(Architecture architecture) { return architecture >= Architecture::qwen35; }
constexpr bool has_experts(Architecture architecture) {
  return architecture >= Architecture::qwen35moe;
}

inline constexpr std::array<std::string_view, 5> kArchitectureNames = {"llama", "qwen3", "qwen35",
                                                                       "qwen35moe", "qwen4exp"};

constexpr std::string_view name_of(Architecture architecture) {
  return kArchitectureNames[static_cast<size_t>(architecture)];
}

Result<Architecture> parse_architecture(std::string_view name);

struct Yarn {
  float factor = 0;  // 0 is none
  uint32_t original_context = 0;
  float beta_fast = 0;
  float beta_slow = 0;
  float magnitude = 0;  // 0 follows from the factor
};

struct Attention {
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  uint32_t rope_size = 0;  // the dimensions of a head that turn
  float rope_base = 10000;
  std::vector<int32_t> rope_sections;  // hybrids only
  std::vector<float> rope_factors;     // if any, one divisor for each frequency
  Yarn yarn;
};

struct DeltaNet {
  uint32_t attention_interval = 0;  // every layer of this number has attention instead
  uint32_t key_heads = 0;
  uint32_t value_heads = 0;
  uint32_t head_size = 0;
  uint32_t conv_kernel = 4;
};

struct Experts {
  uint32_t count = 0;
  uint32_t used = 0;
  uint32_t ffn = 0;
  uint32_t shared_ffn = 0;
};

struct Streams {
  uint32_t count = 0;
  uint32_t rank = 0;
};

struct Indexer {
  uint32_t heads = 0;
  uint32_t head_size = 0;
  uint32_t block_tokens = 0;
  uint32_t budget_tokens = 0;
};

struct NgramTable {
  uint32_t layer = 0;
  uint32_t row_size = 0;
  uint64_t rows = 0;  // with padding
  uint32_t conv_kernel = 4;
  uint32_t boundary_token = 0;
  uint32_t image_token = 0;
  std::vector<uint64_t> multipliers;  // one for each token of the longest n-gram
  std::vector<uint64_t> head_rows;
};

// Where the layer that drafts tokens is: nowhere, after the others, or in a file of its own.
enum class Mtp { none, included, alone };

// The parts that an architecture lacks are ignored.
struct Geometry {
  Architecture architecture = Architecture::llama;
  uint32_t vocabulary = 0;
  uint32_t context = 0;
  uint32_t layers = 0;  // without the MTP layer
  uint32_t width = 0;
  uint32_t ffn = 0;
  float norm_epsilon = 1e-6F;
  bool tied_output = false;
  Attention attention;
  DeltaNet delta_net;
  Experts experts;
  Streams streams;
  Indexer indexer;
  NgramTable ngrams;
  Mtp mtp = Mtp::none;

  bool is_hybrid() const { return layout::is_hybrid(architecture); }
  bool has_experts() const { return layout::has_experts(architecture); }
  bool is_flash_next() const { return architecture == Architecture::qwen4exp; }
  bool has_ngram_table() const {
    return is_flash_next() && ngrams.rows > 0 && ngrams.layer < layers;
  }
  uint32_t blocks() const { return layers + (mtp == Mtp::none ? 0 : 1); }
  bool has_attention(uint32_t layer) const {
    return !is_hybrid() || layer == layers || (layer + 1) % delta_net.attention_interval == 0;
  }
};

// The architecture's own keys; not the tokenizer's.
gguf::Metadata metadata_of(const Geometry& geometry);

}  // namespace varve::layout
