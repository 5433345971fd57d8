#include "engine/model/block.h"

#include <algorithm>

namespace varve::transformer {

std::string BlockSetup::name(std::string_view part) const {
  return fmt::format("{}{}.weight", prefix, part);
}

ops::Matrix BlockSetup::matrix(std::string_view part, int32_t columns, int32_t rows) const {
  shape.layer_multiply_adds += static_cast<uint64_t>(columns) * rows;
  return model.weights.matrix(name(part), columns, rows);
}

std::vector<ops::Matrix> BlockSetup::matrices(std::string_view merged, int32_t columns,
                                              const std::vector<Part>& parts) const {
  std::vector<ops::Matrix> found;
  if (!has(merged)) {
    for (const Part& part : parts) found.push_back(matrix(part.name, columns, part.rows));
    return found;
  }
  int32_t rows = 0;
  for (const Part& part : parts) rows += part.rows;
  const ops::Matrix whole = matrix(merged, columns, rows);
  int32_t first = 0;
  for (const Part& part : parts) {
    found.push_back(rows_of(whole, first, part.rows));
    first += part.rows;
  }
  return found;
}

ops::Matrix BlockSetup::ungrouped(std::string_view part, int32_t columns, int32_t groups,
                                  const std::vector<int32_t>& part_rows) const {
  const ops::Matrix found = model.weights.ungrouped(name(part), columns, groups, part_rows);
  shape.layer_multiply_adds += static_cast<uint64_t>(columns) * found.rows;
  return found;
}

In<float> BlockSetup::floats(std::string_view part, uint64_t count) const {
  return model.weights.floats(name(part), count);
}

uint64_t BlockSetup::add_state(uint64_t floats) const {
  shape.recurrent = true;
  return model.states.add_bytes(floats * sizeof(float)) / sizeof(float);
}

Out<float> BlockSetup::add_replay_input(uint64_t floats_per_row) const {
  return model.workspace.take<float>(model.capacity.decode_rows * floats_per_row);
}

Out<float> BlockContext::take_replay_input(Out<float> kept, uint64_t floats_per_row) {
  return batch.pass == ops::Pass::decode ? kept.first(batch.rows.count * floats_per_row)
                                         : take(floats_per_row);
}

Out<std::byte> BlockContext::scratch(uint64_t bytes) {
  Carver rest = arena;
  const Out<std::byte> region = rest.take<std::byte>(bytes);
  scratch_end = std::max(scratch_end, rest.used_bytes());
  return region;
}

uint64_t BlockContext::peak_bytes() const { return std::max(scratch_end, arena.used_bytes()); }

void BlockContext::multiply(In<float> input, std::initializer_list<ops::Product> products,
                            bool accumulate) {
  ops::MatMul op{
      .pass = batch.pass,
      .rows = batch.size(),
      .input = input,
      .accumulate = accumulate,
      .scratch = scratch(ops::matmul_scratch_bytes(batch.size(), input.count / batch.size()))};
  for (const ops::Product& product : products) op.products[op.product_count++] = product;
  program.add(op);
}

void BlockContext::feed_forward(In<float> input, const ops::Matrix& gate, const ops::Matrix& up,
                                const ops::Matrix& down, Target target) {
  const Out<float> hidden = take(gate.rows);
  program.add(
      ops::GatedMatMul{.pass = batch.pass,
                       .rows = batch.size(),
                       .input = input,
                       .gate = gate,
                       .up = up,
                       .output = hidden,
                       .scratch = scratch(ops::matmul_scratch_bytes(batch.size(), gate.columns))});
  multiply(hidden, {{down, target.output}}, target.accumulate);
}

ops::Matrix rows_of(const ops::Matrix& matrix, int32_t first, int32_t count) {
  if (matrix.rows == 0) return {};  // the tensor was missing, which Weights has noted
  const uint64_t stride = row_bytes(matrix.type, matrix.columns);
  return {matrix.type, count, matrix.columns, matrix.data.slice(first * stride, count * stride)};
}

}  // namespace varve::transformer
