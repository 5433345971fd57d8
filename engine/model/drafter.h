#pragma once

#include <functional>

#include "engine/model/layers.h"

namespace varve::transformer {

// The multi-token prediction (MTP) layer, which drafts tokens for speculative decoding. Its row at
// position p joins token p with the model's hidden state at p - 1, and predicts token p + 1. So
// what it keeps for a position follows from the tokens up to there, and lies in the model's own
// pages and state: it is committed, cached and restored with them.
//
// Drafts go on from a copy of that state, with the layer's output in the place of the model's. The
// keys and values that they leave are past the committed position, and are written again.
class Drafter {
 public:
  using ReadLayer = std::function<Layer(const BlockSetup&)>;

  Drafter(const BlockSetup& setup, const Layers& model, const ReadLayer& read_layer);

  // These two return how much of the context's arena they used.
  // Takes in the rows of a step, whose last layer has left `residual`.
  uint64_t follow(const BlockContext& context, const Residual& residual) const;
  // One row for each sequence, the position after its last one.
  uint64_t draft(BlockContext context, Out<float> logits) const;

  void replay(BlockContext context) const;
  void begin_drafts(int32_t slot, Program& program) const;

 private:
  uint64_t follow_piece(BlockContext context, const Residual& residual) const;
  void normalize_hidden(BlockContext& context, In<float> hidden, Out<float> normed) const;
  // Writes the layer's input into `values`. Without `hidden`, the state is only read.
  uint64_t join(BlockContext context, In<float> hidden, Out<float> values) const;
  void keep(BlockContext& context, In<float> hidden) const;
  Residual take_residual(BlockContext& context) const;
  ops::Recurrence committed(const BlockContext& context) const;
  uint64_t channels() const { return static_cast<uint64_t>(join_.streams) * join_.width; }

  ops::JoinPrevious join_;  // all that is the same in every step
  float epsilon_;
  int32_t norm_width_ = 0;
  ops::Matrix embedding_, output_, projection_;
  In<float> embedding_gain_, hidden_gain_;
  Reader model_reader_, output_reader_;
  Layer layer_;
  Out<float> kept_hidden_;
  ops::Recurrence committed_, trial_;
};

}  // namespace varve::transformer
