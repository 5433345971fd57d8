#include "engine/model/hybrid/block.h"

#include <algorithm>
#include <bit>

namespace varve::hybrid {

std::string BlockSetup::name(std::string_view part) const {
  return fmt::format("{}{}.weight", prefix, part);
}

ops::Matrix BlockSetup::matrix(std::string_view part, int32_t columns, int32_t rows) const {
  shape.layer_multiply_adds += static_cast<uint64_t>(columns) * rows;
  return model.weights.matrix(name(part), columns, rows);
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

Out<float> Turn::take_replay_input(Out<float> kept, uint64_t floats_per_row) {
  return batch.pass == ops::Pass::decode ? kept.first(batch.rows.count * floats_per_row)
                                         : take(floats_per_row);
}

Out<std::byte> Turn::scratch(uint64_t bytes) {
  Carver rest = arena;
  const Out<std::byte> region = rest.take<std::byte>(bytes);
  scratch_end = std::max(scratch_end, rest.used_bytes());
  return region;
}

uint64_t Turn::peak_bytes() const { return std::max(scratch_end, arena.used_bytes()); }

void Turn::multiply(In<float> input, std::initializer_list<ops::Product> products,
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

void Turn::feed_forward(In<float> input, const ops::Matrix& gate, const ops::Matrix& up,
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

int32_t read_head_size(Hyperparameters& keys, std::string_view key, int32_t largest) {
  const int32_t size = keys.count(key, largest);
  keys.require(size >= 32 && std::has_single_bit(static_cast<uint32_t>(size)),
               fmt::format("{} is {}, not a power of two from 32 to {}", key, size, largest));
  return size;
}

int32_t read_width(Hyperparameters& keys, std::string_view key) {
  const int32_t width = keys.count(key, 1 << 16);
  keys.require(width % 32 == 0, fmt::format("{} is {}, not a multiple of 32", key, width));
  return width;
}

}  // namespace varve::hybrid
