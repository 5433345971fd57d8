#include "engine/experts/expert_block.h"

#include <array>

namespace varve::experts {
namespace {

constexpr std::array kMatrices = {&ExpertLayer::gate, &ExpertLayer::up, &ExpertLayer::down};

bool is_block(const ExpertLayer& layer) {
  const auto follows = [](const ops::MatrixStack& stack, const ops::MatrixStack& before) {
    return stack.data.data == before.data.data + ops::cached_matrix_bytes(before.matrix_bytes);
  };
  return layer.gate.stride_bytes == layer.cached_bytes() && follows(layer.up, layer.gate) &&
         follows(layer.down, layer.up);
}

}  // namespace

ExpertBlock::ExpertBlock(const ExpertLayer& like, int32_t count, Out<std::byte> memory)
    : stacks_(like), memory_(memory.first(count * like.cached_bytes())) {
  uint64_t offset = 0;
  for (const auto matrix : kMatrices) {
    ops::MatrixStack& stack = stacks_.*matrix;
    stack.data = memory_.slice(offset, memory_.count - offset);
    stack.stride_bytes = like.cached_bytes();
    offset += ops::cached_matrix_bytes(stack.matrix_bytes);
  }
}

void ExpertBlock::fill(const ExpertLayer& from, int32_t first, int32_t count, int32_t place,
                       std::vector<ops::Copy>& copies) const {
  const uint64_t stride = stacks_.cached_bytes();
  if (count > 0 && is_block(from)) {
    copies.push_back({from.gate.data.slice(first * stride, count * stride),
                      memory_.slice(place * stride, count * stride)});
    return;
  }
  uint64_t offset = place * stride;
  for (const auto matrix : kMatrices) {
    const ops::MatrixStack& stack = from.*matrix;
    for (int32_t i = 0; i < count; ++i) {
      copies.push_back({stack.data.slice((first + i) * stack.stride_bytes, stack.matrix_bytes),
                        memory_.slice(offset + i * stride, stack.matrix_bytes)});
    }
    offset += ops::cached_matrix_bytes(stack.matrix_bytes);
  }
}

}  // namespace varve::experts
