// The AVX-512 primitives on which the shared vector code is written: what the compiler's vector
// operators lack. The comments here also describe the functions of avx2.h.
#pragma once

#include "kernels/cpu/vector/types.h"

namespace varve::cpu::avx512 {

// Register tiles: rows of weights by rows of input.
inline constexpr int32_t kFloatTileWeights = 4;
inline constexpr int32_t kFloatTileInputs = 4;
inline constexpr int32_t kQuantizedTileWeights = 2;
inline constexpr int32_t kQuantizedTileInputs = 1;
inline constexpr int32_t kValueTileHeads = 6;
// What add_products() wants added to weights that use all of an int8's range.
inline constexpr int32_t kFullRangeBias = 128;

// A small integer in each lane, as group_totals() wants it.
using HalfScales = Floats;
VARVE_INLINE HalfScales to_half_scales(Ints scales) { return to_floats(scales); }

VARVE_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
// `b` if either is a NaN.
VARVE_INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }

// These touch no memory past `count` lanes.
VARVE_INLINE Floats load_first(const void* from, int32_t count) {
  return _mm512_maskz_loadu_ps((1U << count) - 1, from);
}
VARVE_INLINE void store_first(void* to, Floats values, int32_t count) {
  _mm512_mask_storeu_ps(to, (1U << count) - 1, values);
}

VARVE_INLINE Floats load_f16(const void* from) { return _mm512_cvtph_ps(load<__m256i>(from)); }
VARVE_INLINE Words load_u16(const void* from) {
  return Words(_mm512_cvtepu16_epi32(load<__m256i>(from)));
}
VARVE_INLINE Ints load_int8(const void* from) {
  return Ints(_mm512_cvtepi8_epi32(load<__m128i>(from)));
}
VARVE_INLINE void store_f16(void* to, Floats values) {
  store(to, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}
VARVE_INLINE void store_low_bytes(void* to, Words words) {
  store(to, _mm512_cvtepi32_epi8(__m512i(words)));
}
VARVE_INLINE Floats from_low_f16(Words words) {
  return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(__m512i(words)));
}

// Each byte of `indices` selects a byte from its own 16 of `table`.
VARVE_INLINE Words shuffle_bytes(Words table, Words indices) {
  return Words(_mm512_shuffle_epi8(__m512i(table), __m512i(indices)));
}
// The same from all 64.
VARVE_INLINE Words permute_bytes(Words table, Words indices) {
  return Words(_mm512_permutexvar_epi8(__m512i(indices), __m512i(table)));
}
// Byte by byte: (bits & mask) != 0 ? a : b
VARVE_INLINE Words select_bytes(Words bits, Words mask, Bytes a, Bytes b) {
  const __mmask64 set = _mm512_test_epi8_mask(__m512i(bits), __m512i(mask));
  return Words(_mm512_mask_blend_epi8(set, __m512i(b), __m512i(a)));
}

// Byte by byte: (bits & mask) != 0 ? bytes + amount : bytes. A byte of `mask` has one bit set.
VARVE_INLINE Words add_where(Words bytes, uint8_t amount, Words bits, Words mask) {
  return select_bytes(bits, mask, Bytes(bytes) + amount, Bytes(bytes));
}

// In each four lanes: two of `a`, then two of `b`, chosen by the four two-bit fields of kOrder.
template <int kOrder>
VARVE_INLINE Floats shuffle_pairs(Floats a, Floats b) {
  return _mm512_shuffle_ps(a, b, kOrder);
}

// Each half, or each quarter, comes from its own place.
VARVE_INLINE Words load_halves(const uint8_t* low, const uint8_t* high) {
  return Words(
      _mm512_inserti64x4(_mm512_castsi256_si512(load<__m256i>(low)), load<__m256i>(high), 1));
}
VARVE_INLINE Floats load_quarters(const uint8_t* a, const uint8_t* b, const uint8_t* c,
                                  const uint8_t* d) {
  Floats all = _mm512_castps128_ps512(load<__m128>(a));
  all = _mm512_insertf32x4(all, load<__m128>(b), 1);
  all = _mm512_insertf32x4(all, load<__m128>(c), 2);
  return _mm512_insertf32x4(all, load<__m128>(d), 3);
}

// Lanes 4i to 4i + 3 get the 16 bytes at Spacing::offset(4i + kFirst).
template <class Spacing, int32_t kFirst>
VARVE_INLINE Floats load_fours(const uint8_t* base) {
  return load_quarters(base + Spacing::offset(kFirst), base + Spacing::offset(kFirst + 4),
                       base + Spacing::offset(kFirst + 8), base + Spacing::offset(kFirst + 12));
}

// The reverse, with kFirst = 0.
template <class Spacing>
VARVE_INLINE void store_fours(uint8_t* base, Floats values) {
  store(base + Spacing::offset(0), _mm512_castps512_ps128(values));
  store(base + Spacing::offset(4), _mm512_extractf32x4_ps(values, 1));
  store(base + Spacing::offset(8), _mm512_extractf32x4_ps(values, 2));
  store(base + Spacing::offset(12), _mm512_extractf32x4_ps(values, 3));
}

// Every four lanes get these 16 bytes.
VARVE_INLINE Floats repeat_four(const void* from) {
  return _mm512_broadcast_f32x4(load<__m128>(from));
}

// Reduces rows[0], rows[4], ... to four lanes each, side by side, in the specification's order.
template <class Combine>
VARVE_INLINE Floats fold_to_fours(const Floats (*rows)[kParts], Combine combine) {
  const Floats low = combine(_mm512_shuffle_f32x4(*rows[0], *rows[4], 0x44),
                             _mm512_shuffle_f32x4(*rows[0], *rows[4], 0xEE));
  const Floats high = combine(_mm512_shuffle_f32x4(*rows[8], *rows[12], 0x44),
                              _mm512_shuffle_f32x4(*rows[8], *rows[12], 0xEE));
  return combine(_mm512_shuffle_f32x4(low, high, 0x88), _mm512_shuffle_f32x4(low, high, 0xDD));
}

template <class Spacing>
VARVE_INLINE Words pick_from_windows(const uint8_t* base) {
  static constexpr PickPlan<kWidth, 64> kPlan(Spacing::offset, 0);
  struct Controls {
    uint32_t indices[kWidth] = {};  // the second window's have the bit that selects it in a pair
    uint64_t masks[kWidth] = {};
  };
  static constexpr Controls kControls = [] {
    Controls controls;
    for (int32_t lane = 0; lane < kWidth; ++lane) {
      const uint32_t second = kPlan.window_of[lane] == 1 ? 1 : 0;
      controls.indices[lane] = kPlan.word_aligned ? kPlan.within[lane] / 4 + 16 * second
                                                  : kPlan.byte_indices(lane) + 0x40404040 * second;
      controls.masks[kPlan.window_of[lane]] |=
          kPlan.word_aligned ? uint64_t{1} << lane : uint64_t{15} << (4 * lane);
    }
    return controls;
  }();
  const auto indices = load<__m512i>(kControls.indices);
  const auto first = load<__m512i>(base + kPlan.starts[0]);
  const auto second = load<__m512i>(base + kPlan.starts[kPlan.windows > 1 ? 1 : 0]);
  __m512i all = kPlan.word_aligned ? _mm512_permutex2var_epi32(first, indices, second)
                                   : _mm512_permutex2var_epi8(first, indices, second);
  VARVE_UNROLL
  for (int32_t i = 2; i < kPlan.windows; ++i) {
    const auto window = load<__m512i>(base + kPlan.starts[i]);
    all = kPlan.word_aligned
              ? _mm512_mask_permutexvar_epi32(all, kControls.masks[i], indices, window)
              : _mm512_mask_permutexvar_epi8(all, kControls.masks[i], indices, window);
  }
  return Words(all);
}

// Lane i gets the word at Spacing::offset(i). Reads up to a vector past the last of them.
template <class Spacing>
VARVE_INLINE Words pick(const uint8_t* base) {
  if constexpr (Spacing::offset(7) + 4 > 32) {
    return pick_from_windows<Spacing>(base);
  } else {
    // Shorter loads span two cache lines less often.
    const Words halves = load_halves(base, base + Spacing::offset(8));
    if constexpr (Spacing::offset(1) == 4) return halves;
    return permute_bytes(
        halves,
        byte_pattern<[](int32_t i) { return i / 32 * 32 + Spacing::offset(i / 4 % 8) + i % 4; }>());
  }
}

// The same for the two words there.
template <class Spacing>
VARVE_INLINE std::array<Words, 2> pick_pairs(const uint8_t* base) {
  return {pick<Spacing>(base), pick<Spacing>(base + 4)};
}

// The same for an fp16 number, where lanes lie evenly and at least 16 bytes apart.
template <class Spacing>
VARVE_INLINE Floats pick_f16(const uint8_t* base) {
  return from_low_f16(pick<Spacing>(base));
}

// Each lane's sum of two products of int16.
VARVE_INLINE Ints multiply_pairs(Words a, Words b) {
  return Ints(_mm512_madd_epi16(__m512i(a), __m512i(b)));
}

// Adds to each lane the products of its bytes in `kCount` words: weights from 0 to kLargest, by
// int8 inputs above -128. kLargest = 255 stands for int8 weights plus kFullRangeBias.
template <int32_t kLargest, int32_t kCount>
VARVE_INLINE Ints add_products(Ints sum, const Words* weights, const Words* inputs) {
  VARVE_UNROLL
  for (int32_t i = 0; i < kCount; ++i) {
    sum = Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(weights[i]), __m512i(inputs[i])));
  }
  return sum;
}

}  // namespace varve::cpu::avx512
