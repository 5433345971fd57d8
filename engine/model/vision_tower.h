#pragma once

#include <vector>

#include "engine/formats/gguf/mmproj.h"
#include "engine/model/program.h"
#include "engine/model/weights.h"

namespace varve::vision {

// Qwen's picture encoder, written as the operations that turn pixels into embeddings.
class Tower {
 public:
  // Like a Model, it is built once to learn what it needs and again over that memory.
  static Result<Tower> build(const gguf::EncoderGeometry& geometry, int32_t most_tokens,
                             Weights& weights, Carver& workspace);

  // Where the picture must be when its operations begin.
  Out<uint8_t> pixels(ops::PatchGrid grid) const;
  // Returns where the embeddings will be, a row for each token.
  In<float> encode(ops::PatchGrid grid, Program& program) const;

 private:
  struct Linear {
    ops::Matrix weights;
    In<float> bias;
  };
  struct Norm {
    In<float> gain, bias;
  };
  struct Block {
    Norm attention_norm;
    Linear qkv, attention_output;
    Norm ffn_norm;
    Linear up, down;
  };
  class Pass;

  void read_weights(Weights& weights);
  void take_workspace(int32_t most_tokens, Carver& workspace);
  ops::PatchHeads heads_for(ops::PatchGrid grid) const;

  gguf::EncoderGeometry geometry_;
  Linear patches_;
  In<float> positions_, frequencies_;
  std::vector<Block> blocks_;
  Norm merger_norm_;
  Linear merger_up_, merger_down_;

  Out<uint8_t> pixels_;
  Out<float> residual_, narrow_, wide_, by_head_;
  Out<std::byte> scratch_;
};

}  // namespace varve::vision
