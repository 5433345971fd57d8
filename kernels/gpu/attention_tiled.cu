// Flash attention on tensor cores. A block takes 64 consecutive rows of one head, a warp 16 of
// them, and goes through the cache a tile of keys at a time with a running softmax.
#include "kernels/gpu/attention.h"
#include "kernels/gpu/kv_cache.cuh"
#include "kernels/gpu/tensor_cores.cuh"

#ifdef VARVE_NVIDIA_FORMS
namespace varve::gpu {
namespace {

constexpr int kWarps = 4;
constexpr int kRows = 16 * kWarps;

template <int kSize>
struct KvTile {
  static constexpr int kTokens = kSize == 256 ? 32 : 64;
  static constexpr int kUnits = kSize / 8;
  uint4 units[kTokens][kUnits + 1];  // the spare unit spreads rows over the banks

  // A warp's tokens lie in one page, one after the other. Those after `last` become zeros, since
  // the cache may hold anything there.
  VARVE_DEVICE void start_loading(const CachedHead& cache, ops::KvType type, bool values,
                                  int32_t first, int32_t last) {
    constexpr int kOwnUnits = kTokens / kWarps * kUnits;
    const int32_t own = threadIdx.x / kWarp * (kTokens / kWarps);
    const CachedVector key = cache.key(min(first + own, last));
    const CachedVector source = values ? cache.value_of(key) : key;
    const int32_t present = (last + 1 - first - own) * kUnits;
    const auto for_own_units = [&](auto load) {
#pragma unroll
      for (int round = 0; round < kOwnUnits / kWarp; ++round) {
        const uint32_t i = round * kWarp + threadIdx.x % kWarp;
        uint4& unit = units[own + i / kUnits][i % kUnits];
        if (static_cast<int32_t>(i) < present) {
          load(unit, i);
        } else {
          unit = make_uint4(0, 0, 0, 0);
        }
      }
    };
    if (type == ops::KvType::f16) {
      for_own_units([&](uint4& unit, uint32_t i) {
        start_copy(&unit, reinterpret_cast<const uint4*>(source.data) + i);
      });
      return;
    }
    for_own_units([&](uint4& unit, uint32_t i) {
      const Int8Octet octet = load_octet<ops::KvType::int8>(source, i);
      unit = make_uint4(pack_f16(octet[0], octet[1]), pack_f16(octet[2], octet[3]),
                        pack_f16(octet[4], octet[5]), pack_f16(octet[6], octet[7]));
    });
  }
};

// A warp's 16 rows. A lane has a part of rows lane / 4 and lane / 4 + 8, called its two sides.
template <int kSize>
struct WarpRows {
  static constexpr int kTokens = KvTile<kSize>::kTokens;
  using Scores = float[kTokens / 8][4];

  uint32_t queries[kSize / 16][4];
  float sums[kSize / 8][4] = {};
  float largest[2] = {-1e30F, -1e30F};
  float total[2] = {};

  // Scaled so that scores count powers of two.
  VARVE_DEVICE void load_query(int side, const float* query, float scale) {
    const auto* pairs = reinterpret_cast<const float2*>(query) + threadIdx.x % 4;
    scale *= math::kLog2E;
#pragma unroll
    for (int i = 0; i < kSize / 8; ++i) {
      const float2 pair = pairs[4 * i];
      queries[i / 2][i % 2 * 2 + side] = pack_f16(pair.x * scale, pair.y * scale);
    }
  }

  VARVE_DEVICE void score(const KvTile<kSize>& keys, Scores& scores) const {
    const uint32_t lane = threadIdx.x % kWarp;
#pragma unroll
    for (int k = 0; k < kSize / 16; ++k) {
#pragma unroll
      for (int j = 0; j < kTokens / 8; j += 2) {
        uint32_t b[4];
        load_matrices(&keys.units[8 * j + lane / 16 * 8 + lane % 8][2 * k + lane / 8 % 2], b);
        multiply_add(queries[k], b[0], b[1], scores[j]);
        multiply_add(queries[k], b[2], b[3], scores[j + 1]);
      }
    }
  }

  // Hides the tile's tokens after `last_seen`.
  static VARVE_DEVICE void mask(int side, int32_t last_seen, Scores& scores) {
#pragma unroll
    for (int i = 0; i < kTokens / 4; ++i) {
      const int32_t token = i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
      if (token > last_seen) scores[i / 2][2 * side + i % 2] = -math::kInfinity;
    }
  }

  // Turns scores into weights, and fades what has been summed so far.
  VARVE_DEVICE void weigh(int side, Scores& scores) {
    float most = largest[side];
#pragma unroll
    for (int i = 0; i < kTokens / 4; ++i) most = fmaxf(most, scores[i / 2][2 * side + i % 2]);
    most = reduce_warp<4>(most, Max{});
    const float fade = power_of_two(largest[side] - most);
    largest[side] = most;
    total[side] *= fade;
#pragma unroll
    for (int i = 0; i < kSize / 4; ++i) sums[i / 2][2 * side + i % 2] *= fade;
#pragma unroll
    for (int i = 0; i < kTokens / 4; ++i) {
      float& score = scores[i / 2][2 * side + i % 2];
      score = power_of_two(score - most);
      total[side] += score;
    }
  }

  VARVE_DEVICE void add(const KvTile<kSize>& values, const Scores& weights) {
    const uint32_t lane = threadIdx.x % kWarp;
#pragma unroll
    for (int k = 0; k < kTokens / 16; ++k) {
      const float (&left)[4] = weights[2 * k];
      const float (&right)[4] = weights[2 * k + 1];
      const uint32_t a[4] = {pack_f16(left[0], left[1]), pack_f16(left[2], left[3]),
                             pack_f16(right[0], right[1]), pack_f16(right[2], right[3])};
#pragma unroll
      for (int j = 0; j < kSize / 8; j += 2) {
        uint32_t b[4];
        load_matrices_transposed(&values.units[16 * k + lane % 16][j + lane / 16], b);
        multiply_add(a, b[0], b[1], sums[j]);
        multiply_add(a, b[2], b[3], sums[j + 1]);
      }
    }
  }
};

__device__ __noinline__ float2 gated(float2 values, const float2* gates) {
  return make_float2(values.x * math::sigmoid(gates->x), values.y * math::sigmoid(gates->y));
}

// The grid is (head, tile of rows), the last rows first since they take longest.
template <int kSize>
__global__ void __launch_bounds__(kWarps* kWarp) tiled_attention_kernel(ops::Attention op) {
  constexpr int kTokens = KvTile<kSize>::kTokens;
  __shared__ KvTile<kSize> keys;
  __shared__ KvTile<kSize> values;
  follow_previous();

  const auto rows = static_cast<int32_t>(op.rows.count);
  const int32_t first_row = (gridDim.y - 1 - blockIdx.y) * kRows;
  const ops::Row first = op.rows.data[first_row];
  const int32_t last = first.position + min(rows - first_row, kRows) - 1;
  const int32_t own_row = threadIdx.x / kWarp * 16 + threadIdx.x % kWarp / 4;
  const CachedHead cache(op.kv, first.slot, blockIdx.x / (op.heads / op.kv.kv_heads));
  const auto head_of = [&](int side) {
    return int64_t{min(first_row + own_row + 8 * side, rows - 1)} * op.heads + blockIdx.x;
  };

  keys.start_loading(cache, op.kv.type, false, 0, last);
  WarpRows<kSize> warp;
  warp.load_query(0, op.queries.data + head_of(0) * kSize, op.scale);
  warp.load_query(1, op.queries.data + head_of(1) * kSize, op.scale);
  for (int32_t token = 0; token <= last; token += kTokens) {
    finish_copies();
    __syncthreads();
    values.start_loading(cache, op.kv.type, true, token, last);
    typename WarpRows<kSize>::Scores scores = {};
    warp.score(keys, scores);
    finish_copies();
    __syncthreads();
    if (token + kTokens <= last)
      keys.start_loading(cache, op.kv.type, false, token + kTokens, last);
    if (token + kTokens - 1 > first.position) {
      warp.mask(0, first.position + own_row - token, scores);
      warp.mask(1, first.position + own_row + 8 - token, scores);
    }
    warp.weigh(0, scores);
    warp.weigh(1, scores);
    warp.add(values, scores);
  }

#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const float factor = 1 / reduce_warp<4>(warp.total[side], Sum{});
    if (first_row + own_row + 8 * side >= rows) continue;
    auto* output = reinterpret_cast<float2*>(op.output.data + head_of(side) * kSize);
    const auto* gates =
        reinterpret_cast<const float2*>(op.gated_queries.data + (2 * head_of(side) + 1) * kSize);
#pragma unroll
    for (int j = 0; j < kSize / 8; ++j) {
      const uint32_t at = 4 * j + threadIdx.x % 4;
      const float2 pair =
          make_float2(warp.sums[j][2 * side] * factor, warp.sums[j][2 * side + 1] * factor);
      output[at] = op.gated_queries.empty() ? pair : gated(pair, gates + at);
    }
  }
}

}  // namespace

void enqueue_tiled_attention(Launcher& launcher, const ops::Attention& op) {
  const Grid grid{dim3(op.heads, divide_up(op.rows.count, kRows)), kWarps * kWarp};
  visit_head_size(launcher, op.kv.head_size, [&](auto size) {
    launcher.run(tiled_attention_kernel<decltype(size)::value>, grid, op);
  });
}

}  // namespace varve::gpu
#endif
