// The AVX2 primitives on which the shared vector code is written. avx512.h says what each does.
#pragma once

#include "kernels/cpu/vector/types.h"

namespace varve::cpu::avx2 {

inline constexpr int32_t kFloatTileWeights = 2;
inline constexpr int32_t kFloatTileInputs = 3;
inline constexpr int32_t kQuantizedTileWeights = 1;
inline constexpr int32_t kQuantizedTileInputs = 2;
inline constexpr int32_t kValueTileHeads = 3;
inline constexpr int32_t kFullRangeBias = 0;

using HalfScales = __m256i;  // twice in each lane, as int16
VARVE_INLINE HalfScales to_half_scales(Ints scales) {
  return _mm256_shuffle_epi8(__m256i(scales),
                             __m256i(lane_numbers() % 4 * 0x04040404 + 0x01000100));
}

VARVE_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
VARVE_INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }

VARVE_INLINE Floats load_first(const void* from, int32_t count) {
  return _mm256_maskload_ps(static_cast<const float*>(from), __m256i(Ints(lane_numbers()) < count));
}
VARVE_INLINE void store_first(void* to, Floats values, int32_t count) {
  _mm256_maskstore_ps(static_cast<float*>(to), __m256i(Ints(lane_numbers()) < count), values);
}

VARVE_INLINE Floats load_f16(const void* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
VARVE_INLINE Words load_u16(const void* from) {
  return Words(_mm256_cvtepu16_epi32(load<__m128i>(from)));
}
VARVE_INLINE Ints load_int8(const void* from) {
  return Ints(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
}
VARVE_INLINE void store_f16(void* to, Floats values) {
  store(to, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}
VARVE_INLINE void store_low_bytes(void* to, Words words) {
  const __m256i bytes = _mm256_shuffle_epi8(__m256i(words), _mm256_set1_epi32(0x0C080400));
  _mm_storeu_si64(
      to, _mm_unpacklo_epi32(_mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1)));
}
VARVE_INLINE Floats from_low_f16(Words words) {
  const __m256i halves =
      _mm256_shuffle_epi8(__m256i(words), _mm256_set1_epi64x(0x0D0C090805040100));
  return _mm256_cvtph_ps(_mm256_castsi256_si128(_mm256_permute4x64_epi64(halves, 0x08)));
}

VARVE_INLINE Words shuffle_bytes(Words table, Words indices) {
  return Words(_mm256_shuffle_epi8(__m256i(table), __m256i(indices)));
}
VARVE_INLINE Words add_where(Words bytes, uint8_t amount, Words bits, Words mask) {
  // Where the mask is negative, the amount is negated twice.
  const auto amounts = Bytes(mask) < 128 ? Bytes{} + amount : Bytes{} - amount;
  return Words(Bytes(bytes) + Bytes(_mm256_sign_epi8(__m256i(amounts), __m256i(bits & mask))));
}

template <int kOrder>
VARVE_INLINE Floats shuffle_pairs(Floats a, Floats b) {
  return _mm256_shuffle_ps(a, b, kOrder);
}

VARVE_INLINE Floats load_halves(const uint8_t* low, const uint8_t* high) {
  return _mm256_insertf128_ps(_mm256_castps128_ps256(load<__m128>(low)), load<__m128>(high), 1);
}

template <class Spacing, int32_t kFirst>
VARVE_INLINE Floats load_fours(const uint8_t* base) {
  return load_halves(base + Spacing::offset(kFirst), base + Spacing::offset(kFirst + 4));
}

template <class Spacing>
VARVE_INLINE void store_fours(uint8_t* base, Floats values) {
  store(base + Spacing::offset(0), _mm256_castps256_ps128(values));
  store(base + Spacing::offset(4), _mm256_extractf128_ps(values, 1));
}

VARVE_INLINE Floats repeat_four(const void* from) {
  return _mm256_broadcast_ps(static_cast<const __m128*>(from));
}

template <class Combine>
VARVE_INLINE Floats fold_to_fours(const Floats (*rows)[kParts], Combine combine) {
  const Floats low = combine(rows[0][0], rows[0][1]);
  const Floats high = combine(rows[4][0], rows[4][1]);
  return combine(_mm256_permute2f128_ps(low, high, 0x20), _mm256_permute2f128_ps(low, high, 0x31));
}

template <class Spacing>
VARVE_INLINE Words pick_by_shuffling(const uint8_t* base) {
  static constexpr PickPlan<4, 16> kHalves[2] = {{Spacing::offset, 0}, {Spacing::offset, 4}};
  static constexpr auto kIndices = [] {
    std::array<std::array<uint32_t, kWidth>, 4> indices{};
    for (int32_t window = 0; window < 4; ++window) {
      for (int32_t lane = 0; lane < kWidth; ++lane) {
        const auto& plan = kHalves[lane / 4];
        indices[window][lane] =
            plan.window_of[lane % 4] == window ? plan.byte_indices(lane % 4) : ~0U;
      }
    }
    return indices;
  }();
  constexpr int32_t kWindows = std::max(kHalves[0].windows, kHalves[1].windows);
  Words all{};
  VARVE_UNROLL
  for (int32_t i = 0; i < kWindows; ++i) {
    const Floats window = load_halves(base + kHalves[0].starts[i], base + kHalves[1].starts[i]);
    all |= shuffle_bytes(Words(window), load<Words>(&kIndices[i]));
  }
  return all;
}

template <class Spacing, int32_t kLane = kWidth - 1>
VARVE_INLINE __m256i pick_each(const uint8_t* base) {
  const __m256i word = _mm256_set1_epi32(load<int32_t>(base + Spacing::offset(kLane)));
  if constexpr (Spacing::offset(kLane) == 0) {
    return word;
  } else {
    const __m256i earlier = pick_each<Spacing, kLane - 1>(base);
    return _mm256_blend_epi32(earlier, word, 1 << kLane);
  }
}

template <class Spacing>
VARVE_INLINE Words pick(const uint8_t* base) {
  constexpr int32_t kStep = Spacing::offset(1);
  constexpr bool kEven = Spacing::offset(kWidth - 1) == (kWidth - 1) * kStep;
  if constexpr (kEven && kStep == 4) {
    return load<Words>(base);
  } else if constexpr (kEven && kStep == 1) {
    return shuffle_bytes(Words(repeat_four(base)), lane_numbers() * quant::kEachByte + 0x03020100);
  } else if constexpr (kEven && (kStep == 0 || kStep > 12)) {
    return Words(pick_each<Spacing>(base));
  } else {
    return pick_by_shuffling<Spacing>(base);
  }
}

// The even and the odd words of each four lanes of `front`, and then of `back`.
VARVE_INLINE std::array<Words, 2> split_pairs(Floats front, Floats back) {
  return {Words(shuffle_pairs<0x88>(front, back)), Words(shuffle_pairs<0xDD>(front, back))};
}

// The eight bytes of lanes kFirst, kFirst + 1, kFirst + 4 and kFirst + 5.
template <class Spacing, int32_t kFirst>
VARVE_INLINE Floats load_eights(const uint8_t* base) {
  if constexpr (Spacing::offset(1) == 8) return load_fours<Spacing, kFirst>(base);
  const auto of = [&](int32_t lane) {
    return _mm256_set1_epi64x(load<int64_t>(base + Spacing::offset(kFirst + lane)));
  };
  return Floats(_mm256_blend_epi32(_mm256_blend_epi32(of(0), of(1), 0x0C),
                                   _mm256_blend_epi32(of(4), of(5), 0xC0), 0xF0));
}

template <class Spacing>
VARVE_INLINE std::array<Words, 2> pick_pairs(const uint8_t* base) {
  return split_pairs(load_eights<Spacing, 0>(base), load_eights<Spacing, 2>(base));
}

// The first two bytes of four blocks, in the low half. No byte past the blocks is read.
template <int32_t kBlockBytes>
VARVE_INLINE __m128i four_heads(const uint8_t* blocks) {
  __m128i loads[4];  // load g has block g's as its number g
  VARVE_UNROLL
  for (int32_t g = 0; g < 4; ++g)
    loads[g] = load<__m128i>(blocks + ptrdiff_t{g} * (kBlockBytes - 2));
  return _mm_blend_epi32(_mm_blend_epi16(loads[0], loads[1], 2),
                         _mm_blend_epi16(loads[2], loads[3], 8), 2);
}

// The fp16 numbers that begin four blocks at `low`, and four at `high`.
template <int32_t kBlockBytes>
VARVE_INLINE Floats load_block_scales(const uint8_t* low, const uint8_t* high) {
  return _mm256_cvtph_ps(
      _mm_unpacklo_epi64(four_heads<kBlockBytes>(low), four_heads<kBlockBytes>(high)));
}

template <class Spacing>
VARVE_INLINE Floats pick_f16(const uint8_t* base) {
  return load_block_scales<Spacing::offset(1)>(base, base + Spacing::offset(4));
}

VARVE_INLINE Ints multiply_pairs(Words a, Words b) {
  return Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

// How many words' products can be summed in 16 bits, as a power of two.
template <int32_t kLargest>
inline constexpr int32_t kShortRun = std::bit_floor(std::max(1U, 32767U / (2 * 127 * kLargest)));

template <int32_t kLargest, int32_t kCount>
VARVE_INLINE Ints add_products(Ints sum, const Words* weights, const Words* inputs) {
  static_assert(kCount <= kShortRun<kLargest>);
  __m256i pairs{};
  VARVE_UNROLL
  for (int32_t i = 0; i < kCount; ++i) {
    pairs = _mm256_add_epi16(pairs, _mm256_maddubs_epi16(__m256i(weights[i]), __m256i(inputs[i])));
  }
  return sum + Ints(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}

}  // namespace varve::cpu::avx2
