#pragma once

#include <algorithm>

#include "kernels/gpu/activations.cuh"
#include "kernels/gpu/blocks.cuh"
#include "kernels/gpu/halves.cuh"

// Two rows of weights times a few tokens: the inner loops of decoding.
//
// Sixteen lanes make a squad. A row is cut into chunks, which the squads of a team take in turn.
// Each lane ends with a part of every sum. A team of one squad over quantised weights, with its
// parts added by reduce_warp<kSquad>, gives the bits of quant::dot_quantized.
namespace varve::gpu {

inline constexpr int kSquad = quant::kLanes;

// A thread's place in its team. Both squads of a warp are in teams of one size, on rows of one
// length.
struct Team {
  int32_t squads = 1;
  int32_t squad = 0;
};

// Which rows of the input to multiply: the first `count`.
template <int kTokens>
struct TokenRows {
  int32_t rows[kTokens];
  int32_t count;

  VARVE_DEVICE bool has(int token) const { return token == 0 || token < count; }
};

template <class F>
struct QuantizedDots {
  using Input = RoundedRows;
  static constexpr int kRoundBytes = kSquad / F::kBlockGroups * F::kBlockBytes;  // a group a lane
  static constexpr int kRounds = std::min(4, (3 * kSquad - 1) * 16 / kRoundBytes);
  static constexpr int kChunkBytes = kRounds * kRoundBytes;
  static constexpr int kUnits = cover_units<F>(kChunkBytes);

  // Shared memory, one per squad. Blocks pass through it, since their fields are too small and
  // too badly aligned to be read from VRAM at full speed.
  struct Staging {
    uint4 units[2][kUnits + 1];
  };

  template <int kTokens>
  static VARVE_DEVICE void add(const std::byte* const (&weights)[2], uint32_t row_bytes, Team team,
                               const Input& input, const TokenRows<kTokens>& tokens,
                               Staging& staging, float (&sums)[kTokens][2]) {
    const int32_t lane = threadIdx.x % kSquad;
    for (int32_t first = 0; first * kChunkBytes < row_bytes; first += team.squads) {
      const int32_t chunk = first + team.squad;
      const int32_t bytes = min(static_cast<int32_t>(row_bytes) - chunk * kChunkBytes, kChunkBytes);
      const Cover covers[2] = {{weights[0] + chunk * kChunkBytes, bytes},
                               {weights[1] + chunk * kChunkBytes, bytes}};
      stage(covers, lane, staging);
      const int32_t first_group = chunk * kRounds * kSquad;
      const int32_t groups = min(input.groups - first_group, kRounds * kSquad);
#pragma unroll 1
      for (int32_t group = lane; group < groups; group += kSquad) {
        quant::Group decoded[2];
#pragma unroll
        for (int row = 0; row < 2; ++row) {
          const auto* blocks = reinterpret_cast<const uint8_t*>(staging.units[row]);
          decoded[row] = load_group<F>(blocks + covers[row].skip, group);
        }
#pragma unroll
        for (int token = 0; token < kTokens; ++token) {
          if (!tokens.has(token)) break;
          const auto values = load_rounded(input, tokens.rows[token], first_group + group);
          sums[token][0] = quant::accumulate_group<F>(decoded[0], values, sums[token][0]);
          sums[token][1] = quant::accumulate_group<F>(decoded[1], values, sums[token][1]);
        }
      }
    }
  }

 private:
  static constexpr int kLoads = 2 * ((kUnits + kSquad - 1) / kSquad);

  static VARVE_DEVICE void stage(const Cover (&covers)[2], int32_t lane, Staging& staging) {
    const auto for_own_units = [&](auto f) {
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const int32_t unit = i / 2 * kSquad + lane;
        const Cover& cover = covers[i % 2];
        if (unit < cover.count) f(i, &staging.units[i % 2][unit], cover.units + unit);
      }
    };
    sync_warp();
    if constexpr (kCopiesInBackground) {
      for_own_units([](int, uint4* to, const uint4* from) { start_copy(to, from); });
      finish_copies();
    } else {
      // All loads are issued before the first is waited for.
      uint4 loaded[kLoads];
      for_own_units([&](int i, uint4*, const uint4* from) { loaded[i] = load_once(from); });
      for_own_units([&](int i, uint4* to, const uint4*) { *to = loaded[i]; });
    }
    sync_warp();
  }
};

struct FloatRows {
  const float* values = nullptr;
  int32_t columns = 0;
};

// For rows of weights and of input that are aligned to 16 bytes and a multiple of 8 long.
template <class F>
struct FloatDots {
  using Input = FloatRows;
  using Weights = Octet<F::kType>;
  static constexpr int kRounds = 64 / sizeof(Weights);
  static constexpr int kChunkBytes = kRounds * kSquad * sizeof(Weights);
  struct Staging {};

  template <int kTokens>
  static VARVE_DEVICE void add(const std::byte* const (&weights)[2], uint32_t /*row_bytes*/,
                               Team team, const Input& input, const TokenRows<kTokens>& tokens,
                               Staging& /*staging*/, float (&sums)[kTokens][2]) {
    const int32_t octets = input.columns / 8;
    const auto* rows = reinterpret_cast<const Octet<TensorType::f32>*>(input.values);
    for (int32_t first = team.squad * kRounds * kSquad + threadIdx.x % kSquad; first < octets;
         first += team.squads * kRounds * kSquad) {
      Weights loaded[kRounds][2];
#pragma unroll
      for (int i = 0; i < 2 * kRounds; ++i) {
        const int32_t octet = first + i / 2 * kSquad;
        if (octet < octets) loaded[i / 2][i % 2] = load(weights[i % 2], octet);
      }
#pragma unroll
      for (int round = 0; round < kRounds; ++round) {
        const int32_t octet = first + round * kSquad;
        if (octet >= octets) break;
#pragma unroll
        for (int token = 0; token < kTokens; ++token) {
          if (!tokens.has(token)) break;
          const auto values = rows[int64_t{tokens.rows[token]} * octets + octet];
#pragma unroll
          for (int i = 0; i < 16; ++i) {
            float& sum = sums[token][i % 2];
            sum = math::fma(loaded[round][i % 2][i / 2], values[i / 2], sum);
          }
        }
      }
    }
  }

 private:
  static VARVE_DEVICE Weights load(const std::byte* row, int32_t octet) {
    constexpr int kUnits = sizeof(Weights) / sizeof(uint4);
    Weights result;
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      const uint4 unit = load_once(reinterpret_cast<const uint4*>(row) + kUnits * octet + i);
      result.words[4 * i] = unit.x;
      result.words[4 * i + 1] = unit.y;
      result.words[4 * i + 2] = unit.z;
      result.words[4 * i + 3] = unit.w;
    }
    return result;
  }
};

// For float rows of any length and alignment. One squad gives the bits of quant::dot_floats.
template <class F>
struct NarrowFloatDots {
  using Input = FloatRows;
  static constexpr int kChunkBytes = kSquad * F::kBytes;
  struct Staging {};

  template <int kTokens>
  static VARVE_DEVICE void add(const std::byte* const (&weights)[2], uint32_t /*row_bytes*/,
                               Team team, const Input& input, const TokenRows<kTokens>& tokens,
                               Staging& /*staging*/, float (&sums)[kTokens][2]) {
    for (int32_t column = team.squad * kSquad + threadIdx.x % kSquad; column < input.columns;
         column += team.squads * kSquad) {
#pragma unroll
      for (int token = 0; token < kTokens; ++token) {
        if (!tokens.has(token)) break;
        const float value = input.values[int64_t{tokens.rows[token]} * input.columns + column];
        sums[token][0] = math::fma(F::load(weights[0], column), value, sums[token][0]);
        sums[token][1] = math::fma(F::load(weights[1], column), value, sums[token][1]);
      }
    }
  }
};

}  // namespace varve::gpu
