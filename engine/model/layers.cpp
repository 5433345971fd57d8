#include "engine/model/layers.h"

#include <algorithm>

#include "engine/model/drafter.h"
#include "engine/model/rope.h"

namespace varve::transformer {
namespace {

Layer read_layer(const BlockSetup& setup, const ops::Rope& rope, int32_t index) {
  const arch::Geometry& geometry = setup.geometry;
  const arch::Features& features = geometry.features();
  Layer layer;
  if (geometry.has_ngram_table() && index == geometry.ngrams.layer) {
    layer.ngram_mix = make_ngram_mix(setup);
  }
  if (features.hyper_connections) {
    layer.mixer.reader = Reader::hyper(setup, "hc_attn", false);
    layer.feed_forward.reader = Reader::hyper(setup, "hc_ffn", false);
  } else {
    layer.mixer.reader = Reader::norm(setup, "attn_norm");
    layer.feed_forward.reader = Reader::norm(setup, features.ffn_norm);
  }
  // Some publishers leave the indexer out of the MTP layer.
  const bool sparse =
      features.sparse_attention && (index < geometry.layers || setup.has("indexer.q_proj"));
  layer.mixer.block =
      geometry.has_attention(index) ? make_attention(setup, rope, sparse) : make_delta_net(setup);
  layer.feed_forward.block = features.experts ? make_mixture(setup) : make_feed_forward(setup);
  return layer;
}

std::string prefix_of(int32_t block) { return fmt::format("blk.{}.", block); }

void add_drafter(const BlockSetup& top, const ops::Rope& rope, Layers& model) {
  ModelShape own;  // a draft's costs are not a token's
  const int32_t index = model.shape.layers;
  top.model.weights.stop_counting_reads();
  model.drafter = std::make_shared<Drafter>(
      BlockSetup{top.model, top.geometry, own, prefix_of(index)}, model,
      [&](const BlockSetup& block) { return read_layer(block, rope, index); });

  model.shape.drafts = model.shape.recurrent = true;
  ExpertLayers& experts = model.shape.experts;
  experts.drafting = static_cast<int32_t>(own.experts.layers.size());
  experts.layers.insert(experts.layers.end(), own.experts.layers.begin(), own.experts.layers.end());
}

}  // namespace

Result<Layers> read_layers(const ModelSetup& setup) {
  VARVE_ASSIGN(const arch::Geometry geometry, arch::read_geometry(setup.metadata));
  Weights& weights = setup.weights;
  if (geometry.has_ngram_table() && !weights.has(gguf::kNgramTableTensor)) {
    return make_error(ErrorCode::invalid_input,
                      "the n-gram table, tensor {}, is missing; varve cannot take it from a file "
                      "of its own, so get a model that was converted without --no-ple",
                      gguf::kNgramTableTensor);
  }
  const ops::Rope rope = read_rope(geometry, weights);
  Layers model{.shape = {.layers = geometry.layers, .vocabulary = geometry.vocabulary},
               .width = geometry.width,
               .streams = geometry.residual_streams(),
               .embedding_scale = geometry.multipliers.embedding / geometry.multipliers.branch,
               .held = setup.layers};
  model.shape.experts.first_layer = model.held.first;

  const int32_t end = geometry.layers;
  const bool drafts = geometry.features().mtp && model.held.has_head() &&
                      weights.has(prefix_of(end) + "nextn.eh_proj.weight");
  // Only the first MTP layer is used, and not its own copies of the embedding and the head.
  for (int32_t block = end; block < end + std::max(geometry.mtp_layers, drafts ? 1 : 0); ++block) {
    weights.ignore(prefix_of(block));
  }
  if (model.held.has_embedding() || drafts) {
    model.embedding = weights.table("token_embd.weight", geometry.width, geometry.vocabulary);
  }
  for (int32_t index = 0; index < end; ++index) {
    const BlockSetup block{setup, geometry, model.shape, prefix_of(index)};
    model.layers.push_back(model.held.contains(index) ? read_layer(block, rope, index) : Layer());
  }
  if (model.held.has_head()) {
    const BlockSetup top{setup, geometry, model.shape, ""};
    model.output_reader = Reader::output(top);
    model.output =
        weights.matrix(weights.has("output.weight") ? "output.weight" : "token_embd.weight",
                       geometry.width, geometry.vocabulary);
    if (drafts) add_drafter(top, rope, model);
  }
  VARVE_TRY(weights.check());
  return model;
}

}  // namespace varve::transformer
