#include "engine/formats/synth/packs.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <map>
#include <numeric>

#include "engine/formats/gguf/tensors.h"
#include "engine/seam/random.h"

namespace varve::synth {
namespace {

using arch::Role;
using arch::TensorLayout;
using enum TensorType;

// Types, each with the number of Flash-Next's 48 layers that have it.
using Mix = std::vector<std::pair<TensorType, uint32_t>>;
constexpr uint32_t kMixLayers = 48;
constexpr std::string_view kMixedPack = "MIXED";

// The experts' mixes are the published ones; there gate and up come in pairs of one type. For the
// other matrices only the types that occur and their total size are known, and these mixes meet
// both.
struct PublishedPack {
  std::string_view name;
  Mix expert_input;
  Mix expert_output;
  Mix matrices;
  TensorType embedding;
  TensorType output;
  bool small_matrices_in_bf16 = true;
};

std::vector<PublishedPack> published_packs() {
  return {
      {"Q2_0",
       {{q2_0, 48}},
       {{q2_0, 48}},
       {{q3_k, 18}, {iq4_xs, 10}, {q4_k, 8}, {iq3_s, 6}, {q2_0, 3}, {q5_k, 2}, {q6_k, 1}},
       q3_k,
       q5_k},
      {"IQ2_XS",
       {{iq2_s, 34}, {iq2_xxs, 11}, {iq1_m, 3}},
       {{q2_0, 48}},
       {{iq4_xs, 16}, {q4_k, 12}, {q3_k, 8}, {iq3_s, 6}, {q5_k, 4}, {q6_k, 2}},
       iq4_xs,
       iq4_xs},
      {"IQ3_XXS",
       {{iq3_s, 13}, {iq2_s, 10}, {iq2_xs, 10}, {iq2_xxs, 9}, {iq3_xxs, 6}},
       {{q2_0, 30}, {iq4_nl, 18}},
       {{q5_k, 15}, {iq4_xs, 12}, {q4_k, 12}, {q6_k, 8}, {q8_0, 1}},
       iq3_s,
       q5_k},
      {"IQ3_S",
       {{iq2_s, 20}, {iq3_xxs, 17}, {iq3_s, 10}, {iq4_xs, 1}},
       {{iq4_nl, 39}, {q2_0, 9}},
       {{q6_k, 20}, {q5_k, 18}, {q4_k, 8}, {q8_0, 2}},
       iq4_xs,
       q6_k},
      {"UD-Q4_K_XL",
       {{q4_k, 47}, {q5_k, 1}},
       {{q5_1, 43}, {q8_0, 5}},
       {{q8_0, 48}},
       q8_0,
       q8_0,
       false},
  };
}

// The stride shares no factor with 48, so it deals the types over the layers, and a model of a few
// layers gets several of them.
uint32_t place_of_layer(const TensorLayout& tensor) { return tensor.layer * 23 % kMixLayers; }

// "attn_q.weight"
std::string_view kind_of(const TensorLayout& tensor) {
  return std::string_view(tensor.name).substr(tensor.name.find('.', sizeof "blk") + 1);
}

// Each kind of matrix has an order of its own. Layers of one type of mixer keep their places among
// themselves, so that every kind has the same total size as with one type a layer.
uint32_t place_of_tensor(const TensorLayout& tensor) {
  constexpr uint32_t kPeriod = 4;
  std::array<uint32_t, kMixLayers / kPeriod> order{};
  std::iota(order.begin(), order.end(), 0);
  Random random = Random(0).derive(kind_of(tensor), tensor.layer % kPeriod);
  for (size_t left = order.size(); left > 1; --left) {
    std::swap(order[left - 1], order[random.below(left)]);
  }
  const uint32_t place = place_of_layer(tensor);
  return order[place / kPeriod] * kPeriod + place % kPeriod;
}

TensorType type_at(const Mix& mix, uint32_t place) {
  for (const auto& [type, layers] : mix) {
    if (place < layers) return type;
    place -= layers;
  }
  return mix.back().first;
}

TensorType type_in_pack(const PublishedPack& pack, const TensorLayout& tensor,
                        bool one_type_a_layer) {
  const auto fitted = [&](TensorType type) { return arch::type_in_model_of(type, tensor); };
  const bool in_bf16 = pack.small_matrices_in_bf16;
  switch (tensor.role) {
    case Role::embedding:
      return fitted(pack.embedding);
    case Role::output:
      return fitted(pack.output);
    case Role::matrix:
      return fitted(type_at(pack.matrices,
                            one_type_a_layer ? place_of_layer(tensor) : place_of_tensor(tensor)));
    case Role::expert_input:
      return fitted(type_at(pack.expert_input, place_of_layer(tensor)));
    case Role::expert_output:
      return fitted(type_at(pack.expert_output, place_of_layer(tensor)));
    case Role::ngram_table:
      return fitted(iq4_nl);
    case Role::indexer:
      return bf16;
    case Role::stream_mix:
    case Role::ngram_matrix:
      return fitted(in_bf16 ? bf16 : q8_0);
    case Role::router:
    case Role::gate:
      return in_bf16 ? bf16 : f32;
    case Role::convolution:
      return in_bf16 && tensor.name.ends_with("ple_conv1d.weight") ? f16 : f32;
    default:
      return f32;
  }
}

// Vectors are drawn as numbers and not as blocks, so they take the types that varve can write.
TensorType any_type(uint64_t seed, const TensorLayout& tensor) {
  Random random = Random(seed).derive(tensor.name).derive("type");
  if (tensor.role >= Role::norm) return std::array{f32, f16, bf16}[random.below(3)];
  for (;;) {
    const TensorTypeInfo& drawn = kTensorTypes[random.below(kTensorTypes.size())];
    if (tensor.shape[0] % drawn.block_weights == 0) return drawn.type;
  }
}

// The first part of each merged tensor gives it its type.
void merge(std::span<const TensorLayout> tensors, std::vector<gguf::TensorPlan>& plans) {
  std::map<std::string_view, uint64_t> rows;
  for (const TensorLayout& tensor : tensors) rows[tensor.merged_name] += tensor.rows();
  std::vector<gguf::TensorPlan> merged;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const TensorLayout& tensor = tensors[index];
    if (tensor.merged_row > 0) continue;
    gguf::TensorPlan& plan = merged.emplace_back(std::move(plans[index]));
    if (tensor.merged_name.empty()) continue;
    plan.name = tensor.merged_name;
    plan.shape[1] = rows[tensor.merged_name];
  }
  plans = std::move(merged);
}

Error unknown_pack(std::string_view pack) {
  std::string types;
  for (const TensorTypeInfo& info : kTensorTypes) types += fmt::format(" {}", info.name);
  std::string packs;
  for (const PublishedPack& known : published_packs()) packs += fmt::format(" {}", known.name);
  return make_error(ErrorCode::invalid_input,
                    "there is no pack '{}'; the tensor types are{}, {} has them all, and qwen4exp "
                    "has the packs{}",
                    pack, types, kMixedPack, packs);
}

std::optional<PublishedPack> find_published(Architecture architecture, std::string_view name) {
  for (const PublishedPack& pack : published_packs()) {
    if (architecture == Architecture::qwen4exp &&
        pack.name == boost::to_upper_copy(std::string(name)))
      return pack;
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> published_pack_names() {
  std::vector<std::string> names;
  for (const PublishedPack& pack : published_packs()) names.emplace_back(pack.name);
  return names;
}

int32_t tiny_width(Architecture architecture, std::string_view pack) {
  if (find_published(architecture, pack) || boost::iequals(pack, kMixedPack)) return 256;
  const TensorType type =
      tensor_type_from_name(boost::to_upper_copy(std::string(pack))).value_or(f32);
  return std::max(64, info_of(type).block_weights);
}

Result<std::vector<gguf::TensorPlan>> plan_pack(const Recipe& recipe) {
  const std::string pack = boost::to_upper_copy(recipe.pack);
  const std::optional<PublishedPack> published = find_published(recipe.geometry.architecture, pack);
  const std::optional<TensorType> type = tensor_type_from_name(pack);
  if (!published && !type && pack != kMixedPack) return unknown_pack(recipe.pack);

  const std::vector<TensorLayout> tensors = arch::tensors_of(recipe.geometry);
  std::vector<gguf::TensorPlan> plans;
  plans.reserve(tensors.size());
  for (const TensorLayout& tensor : tensors) {
    plans.push_back({
        .name = tensor.name,
        .type = published ? type_in_pack(*published, tensor, recipe.one_type_a_layer)
                : type    ? arch::type_in_model_of(*type, tensor)
                          : any_type(recipe.seed, tensor),
        .shape = tensor.shape,
        .file = published && tensor.role == Role::ngram_table ? 1U : 0U,
    });
  }
  if (recipe.merged) merge(tensors, plans);
  return plans;
}

}  // namespace varve::synth
