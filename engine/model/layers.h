#pragma once

#include <vector>

#include "engine/model/residual.h"

namespace varve::transformer {

struct Branch {
  Reader reader;
  std::unique_ptr<Block> block;
};

struct Layer {
  std::unique_ptr<Block> ngram_mix;  // in one layer at most
  Branch mixer;
  Branch feed_forward;
};

class Drafter;

// A model's parts, as its file describes them.
struct Layers {
  ModelShape shape;
  int32_t width = 0;
  int32_t streams = 1;
  ops::Matrix embedding;
  float embedding_scale = 1;
  std::vector<Layer> layers;  // those outside `held` are empty
  LayerRange held;
  Reader output_reader;
  ops::Matrix output;
  std::shared_ptr<const Drafter> drafter;  // or null
};

Result<Layers> read_layers(const ModelSetup& setup);

}  // namespace varve::transformer
