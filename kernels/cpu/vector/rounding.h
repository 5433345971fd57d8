// Rounds a row of activations to int8 groups, and transposes them into RoundedChunks, where each
// lane owns one group. It is done once for a row, however many rows of weights then use it.
#pragma once

#include "kernels/cpu/vector/slice.h"

namespace varve::cpu::VARVE_ISA {

// Of magnitudes, as bits: a NaN wins.
struct LargerBits {
  VARVE_INLINE Floats operator()(Floats a, Floats b) const {
    return Floats(Ints(a) > Ints(b) ? Ints(a) : Ints(b));
  }
};

struct EveryGroup {
  static constexpr int32_t offset(int32_t lane) { return lane * quant::kGroupSize; }
};

// From groups that lie one after the other, to a lane each.
VARVE_INLINE void transpose_groups(const uint8_t* bytes, Words* words) {
  load_transposed<EveryGroup>(bytes, words);
  load_transposed<EveryGroup>(bytes + 16, words + 4);
}

// quant::round_group() of up to kWidth groups, into the chunk's lanes from `lane` on.
inline void round_slice(const float* input, int32_t groups, RoundedChunk& chunk, int32_t lane) {
  LaneBlock magnitudes;
  for (int32_t g = 0; g < kWidth; ++g) {
    VARVE_UNROLL
    for (int32_t part = 0; part < kParts; ++part) {
      const int32_t at = g * quant::kGroupSize + part * kWidth;
      magnitudes.rows[g][part] =
          g >= groups ? Floats{}
                      : LargerBits{}(Floats(load<Words>(input + at) & 0x7FFFFFFF),
                                     Floats(load<Words>(input + at + 16) & 0x7FFFFFFF));
    }
  }
  const Floats largest = reduce(magnitudes, LargerBits{});
  const Floats scale = largest / 127;
  const Floats factors = largest > quant::kSmallestRounded ? 127 / largest : Floats{};

  alignas(64) uint8_t bytes[kWidth * quant::kGroupSize] = {};
  for (int32_t at = 0; at < groups * quant::kGroupSize; at += kWidth) {
    const Floats factor = splat(factors[at / quant::kGroupSize]);
    store_low_bytes(bytes + at,
                    Words(fma(load<Floats>(input + at), factor, splat(math::kRounder))));
  }
  Words words[kGroupWords];
  transpose_groups(bytes, words);
  for (int32_t i = 0; i < kGroupWords; ++i) store(chunk.words[i] + lane, words[i]);

  const Words one = Words{} + kEachByte;
  const Words ones[4] = {one, one, one, one};
  const Ints front = add_products<1, 4>(Ints{}, ones, words);
  const Ints sum = add_products<1, 4>(front, ones, words + 4);
  store(chunk.scale + lane, scale);
  store(chunk.scaled_sum + lane, scale * to_floats(sum));
  store(chunk.sum + lane, sum);
  store(chunk.half_sums + lane, front << 16 | ((sum - front) & 0xFFFF));

  const Words strided = byte_table(0x0D0905010C080400, 0x0F0B07030E0A0602);
  for (size_t at = 0; at < sizeof bytes; at += sizeof(Words)) {
    store(bytes + at, shuffle_bytes(load<Words>(bytes + at), strided));
  }
  transpose_groups(bytes, words);
  for (int32_t i = 0; i < kGroupWords; ++i) store(chunk.strided_words[i] + lane, words[i]);
}

inline void round(const float* input, int32_t columns, RoundedChunk* rounded) {
  const int32_t groups = columns / quant::kGroupSize;
  for (int32_t g = 0; g < rounded_chunks(columns) * quant::kLanes; g += kWidth) {
    round_slice(input + std::min(g, groups) * quant::kGroupSize, std::clamp(groups - g, 0, kWidth),
                rounded[g / quant::kLanes], g % quant::kLanes);
  }
}

}  // namespace varve::cpu::VARVE_ISA
