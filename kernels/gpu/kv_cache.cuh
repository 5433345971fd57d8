// Finding, storing and loading keys and values in the paged cache (ops::KvLayer has its layout). A
// warp stores one vector, so that its 32 lanes are one int8 group. A thread loads eight values.
#pragma once

#include "kernels/gpu/halves.cuh"
#include "kernels/gpu/reduce.cuh"
#include "kernels/kv_layout.h"
#include "kernels/ops/indexer.h"
#include "kernels/ops/operands.h"
#include "kernels/quant/dot.h"

namespace varve::gpu {

VARVE_DEVICE int32_t lowest_bit(int32_t value) { return __ffs(value) - 1; }

// A key or a value.
struct CachedVector {
  std::byte* data;
  float* scales;  // int8 only
};

// One KV head of one slot.
class CachedHead {
 public:
  VARVE_DEVICE CachedHead(const ops::KvLayer& kv, int32_t slot, int32_t head)
      : layer_(kv.pool.data + kv.layer_offset_bytes),
        pages_(kv.page_table.data + int64_t{slot} * kv.pages_per_slot),
        page_bytes_(kv.page_bytes),
        page_shift_(lowest_bit(kv.page_tokens)),
        first_vector_(head * kv.page_tokens),
        layout_(kv, kv.page_tokens) {}

  VARVE_DEVICE CachedVector key(int32_t position) const {
    std::byte* page = layer_ + pages_[position >> page_shift_] * page_bytes_;
    const uint32_t vector = first_vector_ + (position & ((1 << page_shift_) - 1));
    return {page + vector * layout_.vector_bytes,
            reinterpret_cast<float*>(page + layout_.scales_offset + vector * layout_.scale_bytes)};
  }
  VARVE_DEVICE CachedVector value_of(const CachedVector& key) const {
    return {key.data + layout_.values_offset, key.scales + layout_.values_offset / sizeof(float)};
  }

 private:
  std::byte* layer_;
  const int32_t* pages_;
  uint64_t page_bytes_;
  int32_t page_shift_;
  uint32_t first_vector_;
  ops::KvLayout layout_;
};

// By one warp.
VARVE_DEVICE void store_vector(const ops::KvLayer& kv, const float* values, CachedVector to) {
  for (int32_t i = threadIdx.x % kWarp; i < kv.head_size; i += kWarp) {
    const float value = values[i];
    if (kv.type == ops::KvType::f32) {
      reinterpret_cast<float*>(to.data)[i] = value;
    } else if (kv.type == ops::KvType::f16) {
      reinterpret_cast<__half*>(to.data)[i] = __float2half_rn(value);
    } else {
      const float largest = math::from_bits(reduce_warp(math::magnitude_bits(value), Max{}));
      to.data[i] = std::byte(quant::round_to_byte(value, quant::rounding_factor(largest)));
      if (i % kWarp == 0) to.scales[i / kWarp] = quant::rounding_scale(largest);
    }
  }
}

struct Int8Octet {
  uint2 bytes;
  float scale;

  VARVE_DEVICE float operator[](int index) const {
    // In the low bits of 2^23 a byte needs no conversion, which is a slow instruction.
    const uint32_t byte = (index < 4 ? bytes.x : bytes.y) >> (index % 4 * 8) & 255;
    return (math::from_bits(byte ^ 0x4B000080) - (0x1p23F + 128)) * scale;
  }
};

// Values 8 * index to 8 * index + 7, counted from the start of a vector.
template <ops::KvType kType>
VARVE_DEVICE auto load_octet(const CachedVector& vector, uint32_t index) {
  if constexpr (kType == ops::KvType::int8) {
    return Int8Octet{reinterpret_cast<const uint2*>(vector.data)[index], vector.scales[index / 4]};
  } else {
    using Stored = Octet<kType == ops::KvType::f16 ? TensorType::f16 : TensorType::f32>;
    return reinterpret_cast<const Stored*>(vector.data)[index];
  }
}

VARVE_DEVICE uint4 as_f16(const Int8Octet& octet) {
  // As the low bits of an F16 of 1024, a byte plus 128 needs no conversion. The bytes are then
  // divided by 128, exactly, since the scale alone could be too small for an F16.
  const __half2 scale = __float2half2_rn(octet.scale * 128);
  const auto widen = [&](uint32_t bytes, uint32_t choices) {
    const __half2 biased = as_halves(pick_bytes(bytes ^ 0x80808080, 0x64, choices));
    return as_word(__hmul2(__hfma2(biased, as_halves(0x20002000), as_halves(0xC880C880)), scale));
  };
  return make_uint4(widen(octet.bytes.x, 0x4140), widen(octet.bytes.x, 0x4342),
                    widen(octet.bytes.y, 0x4140), widen(octet.bytes.y, 0x4342));
}

// The same values in F16.
template <ops::KvType kType>
VARVE_DEVICE uint4 load_halves(const CachedVector& vector, uint32_t index) {
  if constexpr (kType == ops::KvType::f16) {
    return reinterpret_cast<const uint4*>(vector.data)[index];
  } else {
    return as_f16(load_octet<kType>(vector, index));
  }
}

// Block keys lie as the keys of a cache with fewer tokens to the page.
inline ops::KvLayer as_cache(const ops::BlockKeys& blocks) {
  ops::KvLayer kv = blocks.kv;
  kv.page_tokens /= blocks.block_tokens;
  return kv;
}

}  // namespace varve::gpu
