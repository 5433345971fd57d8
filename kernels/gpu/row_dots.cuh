// The inner loops of matvec.cu: two rows of weights times a few tokens. The threads of a team take
// a row's groups (or octets, or columns) in turn, and each ends with a part of every sum. A thread
// unpacks its weights once for all the tokens.
#pragma once

#include "kernels/gpu/activations.cuh"
#include "kernels/gpu/blocks.cuh"

namespace varve::gpu {

// The neighbouring threads that share a pair of rows, and this thread's place among them. The size
// is 16, 32, 64 or 128.
struct Team {
  uint32_t size;
  uint32_t lane;
};

// Which rows of the input to multiply: the first `count`.
template <int kTokens>
struct TokenRows {
  int32_t rows[kTokens];
  int32_t count;

  VARVE_DEVICE bool has(int token) const { return token == 0 || token < count; }
};

struct FloatRows {
  const float* values;
  int32_t columns;
};

// A group of weights, ready for any number of tokens.
template <class F>
struct Unpacked {
  VARVE_DEVICE Unpacked(BlockPointer<kBlockAlignment<F>> block, uint32_t index)
      : group(decode_block<F>(block, index)) {}

  VARVE_DEVICE float add(const quant::RoundedGroup& input, float lane) const {
    return quant::accumulate_group<F>(group, input, lane);
  }

  quant::Group group;
};

// The same bits in half the instructions: the codes stay as they are, one more than the weights,
// and the input is transposed to their order.
template <>
struct Unpacked<quant::Format<TensorType::q2_0>> {
  VARVE_DEVICE Unpacked(BlockPointer<2> block, uint32_t index) : scale(load_f16(block)) {
#pragma unroll
    for (int i = 0; i < quant::kGroupWords; ++i) {
      codes[i] = load_fields(block + 2 + 8 * index + i / 4 * 4, 2 * (i % 4), 2);
    }
  }

  VARVE_DEVICE float add(const quant::RoundedGroup& input, float lane) const {
    int32_t sum = -input.sum;
#pragma unroll
    for (int i = 0; i < quant::kGroupWords; ++i) {
      sum = quant::add_products(codes[i], input.words[i], sum);
    }
    return math::fma(static_cast<float>(sum), scale * input.scale, lane);
  }

  uint32_t codes[quant::kGroupWords];
  float scale;
};

// The rows lie in shared memory: their fields are too small and too badly aligned to be read from
// VRAM at full speed. A team of 16 makes the lanes of quant::dot_quantized.
template <class F, int kTokens>
VARVE_DEVICE void add_quantized(const uint8_t* const (&weights)[2], Team team,
                                const RoundedRows& input, const TokenRows<kTokens>& tokens,
                                float (&sums)[kTokens][2]) {
  using Chunk = RoundedRows::Chunk;
  using Block = BlockPointer<kBlockAlignment<F>>;
  constexpr uint32_t kChunkUnits = sizeof(Chunk) / sizeof(uint4);
  const uint32_t index = team.lane % F::kBlockGroups;
  const uint32_t first_block = team.lane / F::kBlockGroups * F::kBlockBytes;
  const uint32_t chunks = team.size / Chunk::kGroups;
  Block blocks[2] = {Block(weights[0] + first_block), Block(weights[1] + first_block)};
  const uint4* own =
      &input.chunks[team.lane / Chunk::kGroups].halves[0][team.lane % Chunk::kGroups];
#pragma unroll 1
  for (int32_t left = input.groups - team.lane; left > 0; left -= team.size) {
    const Unpacked<F> pair[2] = {{blocks[0], index}, {blocks[1], index}};
#pragma unroll
    for (int token = 0; token < kTokens; ++token) {
      if (!tokens.has(token)) break;
      const auto values = load_rounded(own + tokens.rows[token] * input.row_chunks() * kChunkUnits);
      sums[token][0] = pair[0].add(values, sums[token][0]);
      sums[token][1] = pair[1].add(values, sums[token][1]);
    }
    for (Block& block : blocks)
      block.skip(chunks * (Chunk::kGroups / F::kBlockGroups * F::kBlockBytes));
    own += chunks * kChunkUnits;
  }
}

// For rows of weights and of input that are aligned to 16 bytes and a multiple of 8 long.
template <class F, int kTokens>
VARVE_DEVICE void add_wide_floats(const std::byte* const (&weights)[2], Team team, FloatRows input,
                                  const TokenRows<kTokens>& tokens, float (&sums)[kTokens][2]) {
  using Weights = Octet<F::kType>;
  constexpr int kInFlight =
      kLoadsGreedily && kTokens > 4 ? 1 : (kTokens == 1 ? 48 : 32) / sizeof(Weights);
  const uint32_t octets = input.columns / 8;
#pragma unroll 1
  for (uint32_t first = team.lane; first < octets; first += kInFlight * team.size) {
    Weights loaded[kInFlight][2] = {};
#pragma unroll
    for (int i = 0; i < 2 * kInFlight; ++i) {
      const uint32_t octet = first + i / 2 * team.size;
      const auto* row = reinterpret_cast<const Weights*>(weights[i % 2]);
      if (octet < octets) loaded[i / 2][i % 2] = load_once(row + octet);
    }
#pragma unroll
    for (int token = 0; token < kTokens; ++token) {
      if (!tokens.has(token)) break;
      const auto* row =
          reinterpret_cast<const FloatOctet*>(input.values) + int64_t{tokens.rows[token]} * octets;
#pragma unroll
      for (int step = 0; step < kInFlight; ++step) {
        // Past the end the weights are zeros.
        const FloatOctet values = row[min(first + step * team.size, octets - 1)];
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          float& sum = sums[token][i % 2];
          sum = math::fma(loaded[step][i % 2][i / 2], values[i / 2], sum);
        }
      }
    }
  }
}

// For float rows of any length and alignment. A team of 16 makes the lanes of quant::dot_floats.
template <class F, int kTokens>
VARVE_DEVICE void add_floats(const std::byte* const (&weights)[2], Team team, FloatRows input,
                             const TokenRows<kTokens>& tokens, float (&sums)[kTokens][2]) {
  constexpr int kInFlight = kTokens == 1 ? 4 : 1;
#pragma unroll kInFlight
  for (int32_t column = team.lane; column < input.columns; column += team.size) {
    const float pair[2] = {F::load(weights[0], column), F::load(weights[1], column)};
#pragma unroll
    for (int token = 0; token < kTokens; ++token) {
      if (!tokens.has(token)) break;
      const float value = input.values[int64_t{tokens.rows[token]} * input.columns + column];
      sums[token][0] = math::fma(pair[0], value, sums[token][0]);
      sums[token][1] = math::fma(pair[1], value, sums[token][1]);
    }
  }
}

}  // namespace varve::gpu
