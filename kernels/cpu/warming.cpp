// Guesses which experts the CPU will have to compute, and prefetches a thread's rows of them. See
// warming.h.

#include "kernels/cpu/warming.h"

#include "kernels/cpu/ranking.h"

namespace varve::cpu {
namespace {

constexpr int32_t kMostRanks = 2 * ops::kMaxExpertsUsed;

}  // namespace

LikelyExperts::LikelyExperts(In<float> logits, In<ops::CachedExpert> cached, int32_t per_row) {
  const size_t rows = logits.count / cached.count;
  const size_t ranks = std::min<size_t>(std::min(per_row, kMostRanks), cached.count);
  int32_t best[kMostWarmedRows][kMostRanks] = {};
  for (size_t row = 0; row < rows; ++row) {
    Ranking ranking(logits.data + row * cached.count, {best[row], ranks});
    for (size_t expert = 0; expert < cached.count; ++expert) ranking.offer(expert);
  }
  for (size_t i = 0; i < ranks * rows && count_ < kMost; ++i) {
    const int32_t expert = best[i % rows][i / rows];
    if (cached.data[expert].data == nullptr && std::ranges::count(experts(), expert) == 0) {
      experts_[count_++] = expert;
    }
  }
}

In<std::byte> warmed_bytes(const ops::MatrixStack& stack, int32_t expert, Share thread) {
  const Range rows = warmed_rows(stack.rows, thread);
  const uint64_t row_bytes = stack.matrix_bytes / stack.rows;
  return stack.data.slice(expert * stack.stride_bytes + rows.begin * row_bytes,
                          rows.size() * row_bytes);
}

void warm(In<std::byte> bytes) {
  constexpr uint64_t kLineBytes = 64;
  for (uint64_t at = 0; at < bytes.count; at += kLineBytes)
    __builtin_prefetch(bytes.data + at, 0, 2);
}

}  // namespace varve::cpu
