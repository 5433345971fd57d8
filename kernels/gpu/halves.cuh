// 16-bit floats, packed two to a 32-bit word with the first in the low bits, and Octet: eight
// consecutive values, which a thread reads with one or two 16-byte loads.
#pragma once

#include "kernels/gpu/platform.h"
#include "kernels/math.h"
#include "kernels/quant/tensor_type.h"

namespace varve::gpu {

VARVE_DEVICE __half2 as_halves(uint32_t word) { return reinterpret_cast<const __half2&>(word); }
VARVE_DEVICE uint32_t as_word(__half2 halves) { return reinterpret_cast<const uint32_t&>(halves); }

VARVE_DEVICE uint32_t pack_f16(float first, float second) {
  return as_word(__floats2half2_rn(first, second));
}
VARVE_DEVICE float2 unpack_f16(uint32_t word) { return __half22float2(as_halves(word)); }
VARVE_DEVICE float2 unpack_bf16(uint32_t word) {
  return make_float2(math::from_bits(word << 16), math::from_bits(word & 0xFFFF0000));
}

// From anything that has eight floats to index.
template <class Values>
VARVE_DEVICE uint4 pack_octet(const Values& values) {
  return make_uint4(pack_f16(values[0], values[1]), pack_f16(values[2], values[3]),
                    pack_f16(values[4], values[5]), pack_f16(values[6], values[7]));
}

// sum + the dot product of eight pairs of F16 values.
VARVE_DEVICE float dot8(uint4 a, uint4 b, float sum) {
  return dot2(a.w, b.w, dot2(a.z, b.z, dot2(a.y, b.y, dot2(a.x, b.x, sum))));
}

// Eight consecutive values as they lie in memory: F32, F16 or BF16, aligned to 16 bytes.
template <TensorType kType>
struct alignas(16) Octet {
  uint32_t words[kType == TensorType::f32 ? 8 : 4];

  VARVE_DEVICE float operator[](int index) const {
    if constexpr (kType == TensorType::f32) {
      return math::from_bits(words[index]);
    } else {
      const uint32_t word = words[index / 2];
      const float2 pair = kType == TensorType::f16 ? unpack_f16(word) : unpack_bf16(word);
      return index % 2 == 0 ? pair.x : pair.y;
    }
  }
};
using FloatOctet = Octet<TensorType::f32>;

template <TensorType kType>
VARVE_DEVICE Octet<kType> load_once(const Octet<kType>* from) {
  Octet<kType> octet;
#pragma unroll
  for (uint32_t i = 0; i < sizeof octet / sizeof(uint4); ++i) {
    const uint4 unit = load_once(reinterpret_cast<const uint4*>(from) + i);
    octet.words[4 * i] = unit.x;
    octet.words[4 * i + 1] = unit.y;
    octet.words[4 * i + 2] = unit.z;
    octet.words[4 * i + 3] = unit.w;
  }
  return octet;
}

// In a loop that uses an octet again and again: unpacked, it would take twice the registers.
template <TensorType kType>
VARVE_DEVICE void keep_packed(Octet<kType>& octet) {
  for (uint32_t& word : octet.words) hide_value(word);
}

}  // namespace varve::gpu
