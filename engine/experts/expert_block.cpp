#include "engine/experts/expert_block.h"

#include "engine/memory/carver.h"

namespace varve::experts {
namespace {

constexpr std::array kMatrices = {&ExpertLayer::gate, &ExpertLayer::up, &ExpertLayer::down};

}  // namespace

ExpertBlock::ExpertBlock(const ExpertLayer& like, int32_t count, Out<std::byte> memory)
    : stacks_(like) {
  Carver carver(memory);
  for (size_t i = 0; i < kMatrices.size(); ++i) {
    ops::MatrixStack& stack = stacks_.*kMatrices[i];
    stack.data = parts_[i] = carver.take<std::byte>(count * stack.matrix_bytes);
    stack.stride_bytes = stack.matrix_bytes;
  }
}

void ExpertBlock::fill(const ExpertLayer& from, int32_t first, int32_t count, int32_t place,
                       std::vector<ops::Copy>& copies) const {
  for (size_t i = 0; i < kMatrices.size(); ++i) {
    const ops::MatrixStack& stack = from.*kMatrices[i];
    const int32_t run = stack.stride_bytes == stack.matrix_bytes ? count : 1;
    for (int32_t done = 0; done < count; done += run) {
      const uint64_t bytes = run * stack.matrix_bytes;
      copies.push_back({stack.data.slice((first + done) * stack.stride_bytes, bytes),
                        parts_[i].slice((place + done) * stack.matrix_bytes, bytes)});
    }
  }
}

}  // namespace varve::experts
