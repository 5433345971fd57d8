#include "engine/formats/gguf/tensors.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace varve::arch {
namespace {

using Shape = std::vector<uint64_t>;

// A checkpoint's RoPE pairs dimension i with i + half; llama's files put each pair side by side.
IndexMap paired_for_rope(uint64_t head_size) {
  return [=](uint64_t row) {
    const uint64_t inside = row % head_size;
    return row - inside + inside / 2 + inside % 2 * (head_size / 2);
  };
}

// A checkpoint groups value heads by their key head; files deal them out in turn. The heads begin
// at index `first`, and each has `size` indices.
IndexMap dealt_value_heads(const DeltaNet& net, uint64_t size, uint64_t first = 0) {
  return [=](uint64_t index) {
    if (index < first) return index;
    const uint64_t head = (index - first) / size;
    const uint64_t grouped =
        head % net.key_heads * (net.value_heads / net.key_heads) + head / net.key_heads;
    return first + grouped * size + (index - first) % size;
  };
}

// Qwen3-Next's checkpoints hold queries, keys, values and gates in one matrix, key head by key
// head. Maps from the four parts one after the other, and from their row `first` on.
IndexMap by_key_head(const DeltaNet& net, uint64_t first) {
  const uint64_t size = net.head_size;
  const uint64_t values = size * net.value_heads / net.key_heads;
  return [=, heads = static_cast<uint64_t>(net.key_heads)](uint64_t row) {
    row += first;
    uint64_t start = 0;  // of the part, within a key head's rows
    for (const uint64_t part : {size, size, values, values}) {
      if (row < part * heads) return row / part * 2 * (size + values) + start + row % part;
      row -= part * heads;
      start += part;
    }
    return row;
  };
}

class Describer {
 public:
  explicit Describer(const Geometry& geometry)
      : geometry_(geometry), features_(geometry.features()), width_(geometry.width) {}

  std::vector<TensorLayout> describe() && {
    ends();
    for (layer_ = geometry_.mtp_alone ? geometry_.layers : 0; layer_ < geometry_.blocks();
         ++layer_) {
      prefix_ = fmt::format("blk.{}.", layer_);
      source_prefix_ = fmt::format("layers.{}.", layer_);
      layer();
    }
    if (geometry_.mtp_layers > 0) mtp_inputs_and_head();
    return std::move(tensors_);
  }

 private:
  Source& add_named(const std::string& name, Shape shape, Role role, const std::string& source) {
    tensors_.push_back(
        {prefix_ + name, std::move(shape), role, {.name = source_prefix_ + source}, layer_});
    return tensors_.back().source;
  }

  Source& add(const std::string& name, Shape shape, Role role, const std::string& source = "") {
    return add_named(name + ".weight", std::move(shape), role, source + ".weight");
  }

  void norm(const std::string& name, uint64_t size, const std::string& source = "") {
    add(name, {size}, Role::norm, source).change =
        features_.zero_centred_norms ? ValueChange::add_one : ValueChange::none;
  }

  // Two tensors of this layer that read one input, and that llama.cpp's converter joins.
  void may_merge(const std::string& whole, const std::string& first, const std::string& second) {
    uint64_t rows = 0;
    for (const std::string& part : {first, second}) {
      TensorLayout& tensor =
          *std::ranges::find(tensors_, prefix_ + part + ".weight", &TensorLayout::name);
      tensor.merged_name = prefix_ + whole + ".weight";
      tensor.merged_row = std::exchange(rows, tensor.rows());
    }
  }

  uint64_t residual() const { return width_ * geometry_.residual_streams(); }

  void ends() {
    const uint64_t vocabulary = geometry_.vocabulary;
    add("token_embd", {width_, vocabulary}, Role::embedding, "embed_tokens");
    if (!geometry_.tied_output) {
      add("output", {width_, vocabulary}, Role::output, "lm_head");
    }
    if (const uint64_t factors = geometry_.attention.rope_factors.size()) {
      add("rope_freqs", {factors}, Role::rope_factors);
    }
    if (geometry_.mtp_alone) return;
    if (features_.hyper_connections) {
      stream_read("output_hc", "hyper_connection_mixer");
    } else {
      norm("output_norm", width_, "norm");
    }
    if (geometry_.has_ngram_table()) {
      const NgramTable& table = geometry_.ngrams;
      const auto source = fmt::format("layers.{}.ple.ple_embedding.ngram_embedding", table.layer);
      add("per_layer_token_embd", {static_cast<uint64_t>(table.row_size), table.rows},
          Role::ngram_table, source)
          .parts = source + ".shard_#.weight";
    }
  }

  void layer() {
    if (features_.hyper_connections) {
      hyper_connection("hc_attn", "attn_hyper_connection");
      hyper_connection("hc_ffn", "mlp_hyper_connection");
    } else {
      norm("attn_norm", width_, "input_layernorm");
      norm(std::string(features_.ffn_norm), width_, "post_attention_layernorm");
    }
    if (geometry_.has_ngram_table() && layer_ == geometry_.ngrams.layer) ngram_mixer();
    geometry_.has_attention(layer_) ? attention() : delta_net();
    features_.experts ? experts() : feed_forward("", geometry_.ffn, "mlp");
  }

  void attention() {
    const Attention& heads = geometry_.attention;
    const uint64_t queries = uint64_t{1} * heads.heads * heads.head_size;
    const uint64_t keys = uint64_t{1} * heads.kv_heads * heads.head_size;
    const IndexMap order = features_.adjacent_rope ? paired_for_rope(heads.head_size) : IndexMap();
    const uint64_t gates = features_.gated_attention ? queries : 0;
    add("attn_q", {width_, queries + gates}, Role::matrix, "self_attn.q_proj").row = order;
    add("attn_k", {width_, keys}, Role::matrix, "self_attn.k_proj").row = order;
    add("attn_v", {width_, keys}, Role::matrix, "self_attn.v_proj");
    add("attn_output", {queries, width_}, Role::matrix, "self_attn.o_proj");
    if (features_.qkv_bias) {
      add_named("attn_q.bias", {queries}, Role::bias, "self_attn.q_proj.bias").column = order;
      add_named("attn_k.bias", {keys}, Role::bias, "self_attn.k_proj.bias").column = order;
      add_named("attn_v.bias", {keys}, Role::bias, "self_attn.v_proj.bias");
    }
    if (features_.qk_norm) {
      norm("attn_q_norm", heads.head_size, "self_attn.q_norm");
      norm("attn_k_norm", heads.head_size, "self_attn.k_norm");
    }
    if (features_.sparse_attention) indexer();
  }

  void indexer() {
    const uint64_t key = geometry_.indexer.head_size;
    const uint64_t queries = geometry_.indexer.heads * key;
    const std::string both = "self_attn.indexer.index_qk_proj";
    add("indexer.q_proj", {width_, queries}, Role::indexer, both).extra_rows = key;
    Source& keys = add("indexer.k_proj", {width_, key}, Role::indexer, both);
    keys.row = [=](uint64_t row) { return queries + row; };
    keys.extra_rows = queries;
    norm("indexer.q_norm", key, "self_attn.indexer.q_layernorm");
    norm("indexer.k_norm", key, "self_attn.indexer.k_layernorm");
  }

  void delta_net() {
    const DeltaNet& net = geometry_.delta_net;
    const uint64_t heads = net.value_heads;
    const uint64_t values = heads * net.head_size;
    const uint64_t queries_and_keys = uint64_t{2} * net.key_heads * net.head_size;
    const uint64_t channels = queries_and_keys + values;
    const auto order = [&](uint64_t size, uint64_t first = 0) {
      return features_.grouped_value_heads ? IndexMap() : dealt_value_heads(net, size, first);
    };
    const IndexMap by_head = order(1);
    const IndexMap by_value = order(net.head_size);
    const IndexMap by_channel = order(net.head_size, queries_and_keys);

    if (features_.grouped_value_heads) {
      Source& mixed = add("attn_qkv", {width_, channels}, Role::matrix, "linear_attn.in_proj_qkvz");
      mixed.row = by_key_head(net, 0);
      mixed.extra_rows = values;
      Source& gates = add("attn_gate", {width_, values}, Role::matrix, "linear_attn.in_proj_qkvz");
      gates.row = by_key_head(net, channels);
      gates.extra_rows = channels;
      add("ssm_ba", {width_, 2 * heads}, Role::gate, "linear_attn.in_proj_ba");
    } else {
      add("attn_qkv", {width_, channels}, Role::matrix, "linear_attn.in_proj_qkv").row = by_channel;
      add("attn_gate", {width_, values}, Role::matrix, "linear_attn.in_proj_z").row = by_value;
      add("ssm_alpha", {width_, heads}, Role::gate, "linear_attn.in_proj_a").row = by_head;
      add("ssm_beta", {width_, heads}, Role::gate, "linear_attn.in_proj_b").row = by_head;
      may_merge("attn_qkv_gate", "attn_qkv", "attn_gate");
      may_merge("ssm_beta_alpha", "ssm_beta", "ssm_alpha");
    }
    Source& decay = add_named("ssm_a", {heads}, Role::decay, "linear_attn.A_log");
    decay.column = by_head;
    decay.change = ValueChange::negative_exp;
    add_named("ssm_dt.bias", {heads}, Role::bias, "linear_attn.dt_bias").column = by_head;
    const uint64_t taps = net.conv_kernel;
    add("ssm_conv1d", {taps, channels}, Role::convolution, "linear_attn.conv1d").row = by_channel;
    // The one norm that a hybrid's checkpoint stores as it is used.
    add("ssm_norm", {static_cast<uint64_t>(net.head_size)}, Role::norm, "linear_attn.norm");
    add("ssm_out", {values, width_}, Role::matrix, "linear_attn.out_proj").column = by_value;
  }

  void feed_forward(const std::string& suffix, uint64_t size, const std::string& source) {
    add("ffn_gate" + suffix, {width_, size}, Role::matrix, source + ".gate_proj");
    add("ffn_up" + suffix, {width_, size}, Role::matrix, source + ".up_proj");
    add("ffn_down" + suffix, {size, width_}, Role::matrix, source + ".down_proj");
  }

  void experts() {
    const uint64_t count = geometry_.experts.count;
    const uint64_t size = geometry_.experts.ffn;
    add("ffn_gate_inp", {width_, count}, Role::router, std::string(features_.router_source));
    for (const uint64_t half : {0, 1}) {
      const std::string name = half == 0 ? "gate" : "up";
      Source& source = add_named("ffn_" + name + "_exps.weight", {width_, size, count},
                                 Role::expert_input, std::string(features_.gate_up_source));
      source.row = [=](uint64_t row) { return (row / size * 2 + half) * size + row % size; };
      source.extra_rows = size * count;
      source.parts = source_prefix_ + "mlp.experts.#." + name + "_proj.weight";
    }
    Source& down = add_named("ffn_down_exps.weight", {size, width_, count}, Role::expert_output,
                             std::string(features_.down_source));
    down.parts = source_prefix_ + "mlp.experts.#.down_proj.weight";
    if (!features_.shared_expert) return;
    add("ffn_gate_inp_shexp", {width_}, Role::gate, "mlp.shared_expert_gate");
    feed_forward("_shexp", geometry_.experts.shared_ffn, "mlp.shared_expert");
  }

  void stream_read(const std::string& name, const std::string& source = "") {
    const uint64_t rank = geometry_.streams.rank;
    norm(name + "_norm", residual(), source + ".hc_norm");
    add(name + "_down", {residual(), rank}, Role::stream_mix, source + ".input_mix_weight_down");
    add(name + "_up", {rank, residual()}, Role::stream_mix, source + ".input_mix_weight_up");
  }

  void hyper_connection(const std::string& name, const std::string& source) {
    stream_read(name, source);
    add(name + "_inject", {residual(), residual() / width_}, Role::gate,
        source + ".block_inject_weight");
    may_merge(name + "_down_inject", name + "_down", name + "_inject");
  }

  void ngram_mixer() {
    const NgramTable& table = geometry_.ngrams;
    const uint64_t joined = table.head_rows.size() * table.row_size;
    add("ple_key", {joined, residual()}, Role::ngram_matrix, "ple.key_proj");
    add("ple_value", {joined, width_}, Role::ngram_matrix, "ple.value_proj");
    for (const std::string part : {"key", "query", "conv"}) {
      norm("ple_norm_" + part, residual(), "ple.norm_" + part);
    }
    const uint64_t taps = table.conv_kernel;
    add("ple_conv1d", {taps, residual()}, Role::convolution, "ple.conv1d");
  }

  // No checkpoint's MTP layer is converted, so these name no source.
  void mtp_inputs_and_head() {
    add("nextn.eh_proj", {2 * width_, width_}, Role::matrix);
    norm("nextn.enorm", width_);
    norm("nextn.hnorm", residual());
    if (features_.hyper_connections) {
      stream_read("nextn.hc_head");
    } else {
      norm("nextn.shared_head_norm", width_);
    }
  }

  const Geometry& geometry_;
  const Features& features_;
  uint64_t width_;
  int32_t layer_ = 0;
  std::string prefix_;
  std::string source_prefix_;
  std::vector<TensorLayout> tensors_;
};

}  // namespace

uint64_t TensorLayout::rows() const {
  return std::accumulate(shape.begin() + 1, shape.end(), uint64_t{1}, std::multiplies());
}

std::vector<TensorLayout> tensors_of(const Geometry& geometry) {
  return Describer(geometry).describe();
}

TensorType type_in_model_of(TensorType wanted, const TensorLayout& tensor) {
  if (tensor.role >= Role::router) return TensorType::f32;
  for (const TensorType type :
       {wanted, TensorType::q2_0, TensorType::iq4_nl, TensorType::q5_0, TensorType::q8_0}) {
    if (tensor.shape[0] % info_of(type).block_weights == 0 &&
        row_bytes(type, 256) >= row_bytes(wanted, 256)) {
      return type;
    }
  }
  return TensorType::f16;
}

}  // namespace varve::arch
