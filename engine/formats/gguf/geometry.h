#pragma once

#include <cstdint>
#include <vector>

#include "engine/formats/gguf/architectures.h"

// A model's sizes and constants, and their keys in a GGUF file, which are llama.cpp's.
namespace varve::arch {

struct RopeScaling {
  enum class Kind { none, linear, yarn };

  Kind kind = Kind::none;
  double factor = 1;
  int32_t original_context = 0;  // 0 is the model's context
  // The rest is YaRN's.
  double beta_fast = 32;
  double beta_slow = 1;
  double magnitude = 0;  // of sines and cosines; 0 follows from the factor
};

struct Attention {
  int32_t heads = 0;
  int32_t kv_heads = 0;
  int32_t head_size = 0;
  int32_t rope_size = 0;  // the dimensions of a head that turn
  float rope_base = 10000;
  std::vector<int32_t> rope_sections;  // for pictures
  std::vector<float> rope_factors;     // to write as a tensor: a divisor for each frequency
  RopeScaling scaling;
};

struct DeltaNet {
  int32_t attention_interval = 0;  // every layer of this number has attention instead
  int32_t key_heads = 0;
  int32_t value_heads = 0;
  int32_t head_size = 0;
  int32_t conv_kernel = 4;
  std::vector<int64_t> recurrent_layers;  // if given, in place of the interval: 1 or 0 by layer
};

struct Experts {
  int32_t count = 0;
  int32_t used = 0;
  int32_t ffn = 0;
  int32_t shared_ffn = 0;
};

struct Streams {
  int32_t count = 1;
  int32_t rank = 0;
};

struct Indexer {
  int32_t heads = 0;
  int32_t head_size = 0;
  int32_t block_tokens = 0;
  int32_t budget_tokens = 0;
};

struct NgramTable {
  int32_t layer = 0;
  int32_t row_size = 0;
  uint64_t rows = 0;  // a file's tensor may have more, as padding
  int32_t conv_kernel = 4;
  int32_t boundary_token = 0;
  int32_t image_token = 0;
  std::vector<uint64_t> multipliers;  // one for each token of the longest n-gram
  std::vector<uint64_t> head_rows;
  std::vector<uint64_t> head_offsets;  // as read; a file is written with no gaps between heads
};

struct Multipliers {
  float embedding = 1;
  float branch = 1;     // of what attention and the feed-forward block add to the residual
  float attention = 0;  // of the scores; 0 is one over the root of the head size
  float logit_divisor = 1;
};

// The parts that an architecture lacks are ignored.
struct Geometry {
  Architecture architecture = Architecture::llama;
  int32_t vocabulary = 0;
  int32_t context = 0;
  int32_t layers = 0;  // without the MTP layer
  int32_t width = 0;
  int32_t ffn = 0;
  float norm_epsilon = 1e-6F;
  bool tied_output = false;  // to write; a file says so by having no output tensor
  Attention attention;
  DeltaNet delta_net;
  Experts experts;
  Streams streams;
  Indexer indexer;
  NgramTable ngrams;
  Multipliers multipliers;
  int32_t mtp_layers = 0;  // that draft tokens, after the others
  bool mtp_alone = false;  // to write: a file of its own for the MTP layer

  const Features& features() const { return features_of(architecture); }
  int32_t blocks() const { return layers + mtp_layers; }
  int32_t residual_streams() const { return features().hyper_connections ? streams.count : 1; }
  bool has_ngram_table() const {
    return features().ngram_table && ngrams.rows > 0 && ngrams.layer < layers;
  }
  bool has_attention(int32_t layer) const {
    if (!features().delta_net || layer >= layers) return true;
    return delta_net.recurrent_layers.empty() ? (layer + 1) % delta_net.attention_interval == 0
                                              : delta_net.recurrent_layers[layer] == 0;
  }
};

// The only reader of an architecture's keys. It names the first that is missing, is out of range,
// or asks for arithmetic that varve lacks.
Result<Geometry> read_geometry(const gguf::Metadata& metadata);

// The architecture's own keys; not the tokenizer's.
gguf::Metadata metadata_of(const Geometry& geometry);

}  // namespace varve::arch
