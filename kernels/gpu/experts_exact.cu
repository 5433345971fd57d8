#include "kernels/gpu/experts.h"
#include "kernels/gpu/products.cuh"
#include "kernels/gpu/row_dots.cuh"

namespace varve::gpu {
namespace {

constexpr int kThreads = 128;
constexpr int kSquads = kThreads / kSquad;
constexpr int kTokens = 4;

// The grid is (pairs of rows, group). One squad takes a pair, as the CPU's order of sums demands.
template <class Dots>
__global__ void __launch_bounds__(kThreads)
    exact_experts_kernel(ExpertStage stage, typename Dots::Input input) {
  __shared__ typename Dots::Staging staging[kSquads];
  follow_previous();
  const ops::ExpertGroup group = stage.op.groups.data[blockIdx.y];
  if (!stage.takes(group)) return;
  const PairedMatrix matrix = stage.matrix_of(group.expert);
  const int32_t squad = threadIdx.x / kSquad;
  const int32_t lane = threadIdx.x % kSquad;
  const int32_t pair = blockIdx.x * kSquads + squad;
  const std::byte* const weights[2] = {row_of_pair(matrix, stage.row_bytes, pair, 0),
                                       row_of_pair(matrix, stage.row_bytes, pair, 1)};

  for (int32_t first = 0; first < group.count; first += kTokens) {
    const int32_t* choices = stage.op.members.data + group.first + first;
    TokenRows<kTokens> tokens;
    tokens.count = min(group.count - first, kTokens);
#pragma unroll
    for (int token = 0; token < kTokens; ++token) {
      if (tokens.has(token)) tokens.rows[token] = stage.input_row(choices[token]);
    }
    float sums[kTokens][2] = {};
    Dots::add(weights, stage.row_bytes, Team{}, input, tokens, staging[squad], sums);
    float2 own = make_float2(0, 0);
#pragma unroll
    for (int token = 0; token < kTokens; ++token) {
      if (!tokens.has(token)) break;
      const float2 sum = make_float2(reduce_warp<kSquad>(sums[token][0], Sum{}),
                                     reduce_warp<kSquad>(sums[token][1], Sum{}));
      if (lane == token) own = sum;
    }
    if (lane < tokens.count) store_pair(matrix, false, choices[lane], pair, own.x, own.y);
  }
}

}  // namespace

void enqueue_exact_stage(Launcher& launcher, const ExpertStage& stage, const float* input,
                         int32_t input_rows, Out<std::byte> scratch) {
  const Grid grid{dim3(divide_up(stage.pairs(), kSquads), stage.op.groups.count), kThreads};
  quant::visit_format(stage.shape.type, [&]<class F>(F) {
    if constexpr (F::kQuantized) {
      const auto rounded = RoundedRows::in(scratch, input_rows, stage.shape.columns);
      enqueue_round_rows(launcher, input, input_rows, rounded);
      launcher.run(exact_experts_kernel<QuantizedDots<F>>, grid, stage, rounded);
    } else {
      launcher.run(exact_experts_kernel<NarrowFloatDots<F>>, grid, stage,
                   FloatRows{input, stage.shape.columns});
    }
  });
}

}  // namespace varve::gpu
