#pragma once

#include "kernels/gpu/products.cuh"
#include "kernels/gpu/row_dots.cuh"

// The matrix-vector kernel, over any of the Dots of row_dots.cuh. A team takes a pair of rows.
namespace varve::gpu {

inline constexpr int kMatvecThreads = 128;
inline constexpr int kMatvecSquads = kMatvecThreads / kSquad;
inline constexpr int kMatvecTokens = 8;
// At one time on a multiprocessor, for one token. Copying through registers takes more of them.
inline constexpr int kMatvecBlocks = kCopiesInBackground ? 8 : 6;

template <class Dots, int kTokens>
__global__ void VARVE_BOUNDS(kMatvecThreads, kTokens == 1 ? kMatvecBlocks : kMatvecBlocks / 2)
    matvec_kernel(Products products, typename Dots::Input input, int32_t team_shift) {
  __shared__ typename Dots::Staging staging[kMatvecSquads];
  __shared__ float2 of_squad[kMatvecSquads][kTokens];
  let_next_start();
  const int32_t squad = threadIdx.x / kSquad;
  const Team team{1 << team_shift, squad & ((1 << team_shift) - 1)};
  const PairedMatrix matrix = matrix_of_block(products, blockIdx.y);
  const int32_t pair = ((blockIdx.y - matrix.first_block) * kMatvecSquads + squad) >> team_shift;
  const std::byte* const weights[2] = {row_of_pair(matrix, products.row_bytes, pair, 0),
                                       row_of_pair(matrix, products.row_bytes, pair, 1)};
  await_previous();

  const int32_t first_token = blockIdx.x * kTokens;
  TokenRows<kTokens> tokens;
  tokens.count = min(products.tokens - first_token, kTokens);
#pragma unroll
  for (int token = 0; token < kTokens; ++token) tokens.rows[token] = first_token + token;
  float sums[kTokens][2] = {};
  Dots::add(weights, products.row_bytes, team, input, tokens, staging[squad], sums);

  const int32_t lane = threadIdx.x % kSquad;
#pragma unroll
  for (int token = 0; token < kTokens; ++token) {
    if (!tokens.has(token)) break;
    const float2 sum = make_float2(reduce_warp<kSquad>(sums[token][0], Sum{}),
                                   reduce_warp<kSquad>(sums[token][1], Sum{}));
    if (lane == 0) of_squad[squad][token] = sum;
  }
  __syncthreads();
  if (team.squad != 0 || lane >= tokens.count) return;
  float2 sum = of_squad[squad][lane];
  for (int32_t other = 1; other < team.squads; ++other) {
    sum.x += of_squad[squad + other][lane].x;
    sum.y += of_squad[squad + other][lane].y;
  }
  store_pair(matrix, products.accumulate, first_token + lane, pair, sum.x, sum.y);
}

// Teams grow until the card is full. The tokens take no part in this, since it orders the sums.
inline int32_t choose_team_shift(const Card& card, const Products& products, int32_t chunk_bytes) {
  int64_t pairs = 0;
  for (int32_t i = 0; i < products.count; ++i) pairs += products.matrices[i].pairs();
  const uint32_t chunks = divide_up(products.row_bytes, chunk_bytes);
  constexpr int64_t kThreadsPerMultiprocessor = 4096;  // a few waves, so that the last is short
  const int64_t full = int64_t{card.multiprocessors} * kThreadsPerMultiprocessor / kSquad;
  int32_t shift = 0;
  while ((pairs << shift) < full && (2U << shift) <= std::min<uint32_t>(chunks, kMatvecSquads)) {
    ++shift;
  }
  return shift;
}

template <class Dots>
void enqueue_matvec(Launcher& launcher, Products products, typename Dots::Input input) {
  const int32_t shift = choose_team_shift(launcher.card(), products, Dots::kChunkBytes);
  const uint32_t blocks = products.assign_blocks(kMatvecSquads >> shift);
  // Blocks that share weights run side by side, so that all but one find them in L2.
  const Grid grid{dim3(divide_up(products.tokens, kMatvecTokens), blocks), kMatvecThreads};
  launcher.run(products.tokens == 1 ? matvec_kernel<Dots, 1> : matvec_kernel<Dots, kMatvecTokens>,
               grid, products, input, shift);
}

}  // namespace varve::gpu
