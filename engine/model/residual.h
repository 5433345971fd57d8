#pragma once

#include "engine/model/block.h"

namespace varve::transformer {

// What passes from one branch to the next, for some rows of a batch. Where an architecture scales
// its branches, the values are held divided by that scale, so that a branch is added as it is.
struct Residual {
  int32_t rows = 0;
  Out<float> values;  // [rows][streams][width]
  // With several streams a branch's result waits here, with its weights, for the next read to add
  // it. Both are empty when nothing waits.
  Out<float> branch;
  Out<float> weights;
  Out<float> next_weights;
};

// How a branch, or the output head, reads the residual: a plain norm for one stream, and a
// hyper-connection for several.
class Reader {
 public:
  static Reader norm(const BlockSetup& setup, std::string_view part);
  // `last` is the read after the last layer, which no update follows.
  static Reader hyper(const BlockSetup& setup, const std::string& part, bool last);
  // Of the model's output head, whichever kind it has.
  static Reader output(const BlockSetup& setup);

  // The branch's input.
  In<float> read(BlockContext& context, ops::Pass pass, const Residual& residual) const;

 private:
  ops::HyperRead op_;  // for a norm, only the gain, the width and epsilon
};

}  // namespace varve::transformer
