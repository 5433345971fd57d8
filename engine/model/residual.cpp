#include "engine/model/residual.h"

namespace varve::transformer {

Reader Reader::norm(const BlockSetup& setup, std::string_view part) {
  const arch::Geometry& geometry = setup.geometry;
  Reader reader;
  reader.op_.update = {.streams = 1, .width = geometry.width};
  reader.op_.gain = setup.floats(part, geometry.width);
  // With this, the norm of the residual as it is held equals that of the true one.
  const float scale = geometry.multipliers.branch;
  reader.op_.epsilon = geometry.norm_epsilon / (scale * scale);
  return reader;
}

Reader Reader::hyper(const BlockSetup& setup, const std::string& part, bool last) {
  const arch::Geometry& geometry = setup.geometry;
  const auto [streams, rank] = geometry.streams;
  const int32_t columns = streams * geometry.width;
  Reader reader;
  ops::HyperRead& op = reader.op_;
  op.update = {.streams = streams, .width = geometry.width};
  op.gain = setup.floats(part + "_norm", columns);
  op.epsilon = geometry.norm_epsilon;
  if (last) {
    op.down = setup.matrix(part + "_down", columns, rank);
  } else {
    const std::vector<ops::Matrix> both = setup.matrices(
        part + "_down_inject", columns, {{part + "_down", rank}, {part + "_inject", streams}});
    op.down = both[0];
    op.inject = both[1];
  }
  op.up = setup.matrix(part + "_up", rank, columns);
  return reader;
}

Reader Reader::output(const BlockSetup& setup) {
  const arch::Geometry& geometry = setup.geometry;
  if (geometry.features().hyper_connections) return hyper(setup, "output_hc", true);
  Reader reader = norm(setup, "output_norm");
  if (geometry.multipliers.logit_divisor == 1) return reader;
  // The head is linear, so dividing its input divides the logits.
  Weights& weights = setup.model.weights;
  std::vector<float> gain = weights.read_floats(setup.name("output_norm"), geometry.width);
  for (float& value : gain) value /= geometry.multipliers.logit_divisor;
  reader.op_.gain = weights.constant(std::move(gain));
  return reader;
}

In<float> Reader::read(BlockContext& context, ops::Pass pass, const Residual& residual) const {
  const int32_t width = op_.update.width;
  const Out<float> output = context.arena.take<float>(static_cast<uint64_t>(residual.rows) * width);
  if (op_.update.streams == 1) {
    context.program.add(ops::RmsNorm{residual.values, op_.gain, output, width, op_.epsilon});
    return output;
  }
  ops::HyperRead op = op_;
  op.pass = pass;
  op.update.rows = residual.rows;
  op.update.residual = residual.values;
  op.update.branch = residual.branch;
  op.update.weights = residual.weights;
  op.output = output;
  op.weights = residual.next_weights;
  op.scratch =
      context.scratch(ops::hyper_read_scratch_bytes(residual.rows, op.down.columns, op.down.rows));
  context.program.add(op);
  return output;
}

}  // namespace varve::transformer
