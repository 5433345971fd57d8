#include "engine/model/hybrid/residual.h"

namespace varve::hybrid {

Reader Reader::norm(const BlockSetup& setup, std::string_view part) {
  Reader reader;
  reader.op_.update = {.streams = 1, .width = setup.width};
  reader.op_.gain = setup.floats(part, setup.width);
  reader.op_.epsilon = setup.epsilon;
  return reader;
}

Reader Reader::hyper(const BlockSetup& setup, const std::string& part, int32_t streams, bool last) {
  const int32_t columns = streams * setup.width;
  const int32_t rank = read_width(setup.keys, "hyper_connection.low_rank");
  Reader reader;
  ops::HyperRead& op = reader.op_;
  op.update = {.streams = streams, .width = setup.width};
  op.gain = setup.floats(part + "_norm", columns);
  op.epsilon = setup.epsilon;
  op.down = setup.matrix(part + "_down", columns, rank);
  op.up = setup.matrix(part + "_up", rank, columns);
  if (!last) op.inject = setup.matrix(part + "_inject", columns, streams);
  return reader;
}

In<float> Reader::read(Turn& turn, ops::Pass pass, const Residual& residual) const {
  const int32_t width = op_.update.width;
  const Out<float> output = turn.arena.take<float>(static_cast<uint64_t>(residual.rows) * width);
  if (op_.update.streams == 1) {
    turn.program.add(ops::RmsNorm{residual.values, op_.gain, output, width, op_.epsilon});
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
      turn.scratch(ops::hyper_read_scratch_bytes(residual.rows, op.down.columns, op.down.rows));
  turn.program.add(op);
  return output;
}

}  // namespace varve::hybrid
