#include "kernels/quant/convert.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/quant/formats.h"

namespace varve::quant {
namespace {

void store_u16(uint16_t value, std::byte* to) { std::memcpy(to, &value, sizeof value); }

// The first value of the greatest magnitude.
float extreme_of(const float* values) {
  return *std::max_element(values, values + kGroupSize,
                           [](float a, float b) { return std::fabs(a) < std::fabs(b); });
}

// Stores a block's scale, and returns what turns weights into its codes.
float store_scale(float scale, std::byte* block) {
  store_u16(math::to_f16(scale), block);
  return scale == 0 ? 0 : 1 / scale;
}

// A NaN becomes `low`.
int32_t truncate_within(float value, float low, float high) {
  return static_cast<int32_t>(value > low ? std::min(value, high) : low);
}

void quantize_q8_0(const float* values, std::byte* block) {
  const float factor = store_scale(std::fabs(extreme_of(values)) / 127, block);
  for (int32_t i = 0; i < kGroupSize; ++i) {
    // Halves round away from zero.
    const int32_t doubled = truncate_within(2 * (values[i] * factor), -254, 254);
    block[2 + i] = static_cast<std::byte>(doubled - doubled / 2);
  }
}

void quantize_q4_0(const float* values, std::byte* block) {
  const float factor = store_scale(extreme_of(values) / -8, block);
  const auto code = [&](int32_t i) { return truncate_within(values[i] * factor + 8.5F, 0, 15); };
  for (int32_t i = 0; i < kGroupSize / 2; ++i) {
    block[2 + i] = static_cast<std::byte>(code(i) | (code(i + 16) << 4));
  }
}

}  // namespace

void dequantize(TensorType type, std::span<const std::byte> bytes, std::span<float> values) {
  visit_format(type, [&]<class F>(F) {
    if constexpr (F::kQuantized) {
      for (size_t g = 0; g < values.size() / kGroupSize; ++g) {
        const Group group =
            decode_group<F>(&bytes[g / F::kBlockGroups * F::kBlockBytes], g % F::kBlockGroups);
        for (int32_t i = 0; i < kGroupSize; ++i)
          values[g * kGroupSize + i] = weight_at<F>(group, i);
      }
    } else {
      for (size_t i = 0; i < values.size(); ++i) values[i] = F::load(bytes.data(), i);
    }
  });
}

bool can_quantize(TensorType type) {
  return !is_quantized(type) || type == TensorType::q8_0 || type == TensorType::q4_0;
}

void quantize(TensorType type, std::span<const float> values, std::span<std::byte> bytes) {
  const auto each_block = [&, &info = info_of(type)](auto convert) {
    std::byte* block = bytes.data();
    for (size_t i = 0; i < values.size(); i += info.block_weights, block += info.block_bytes) {
      convert(&values[i], block);
    }
  };
  switch (type) {
    case TensorType::f32:
      return each_block([](const float* x, std::byte* to) { std::memcpy(to, x, sizeof *x); });
    case TensorType::f16:
      return each_block([](const float* x, std::byte* to) { store_u16(math::to_f16(*x), to); });
    case TensorType::bf16:
      return each_block([](const float* x, std::byte* to) { store_u16(math::to_bf16(*x), to); });
    case TensorType::q8_0:
      return each_block(quantize_q8_0);
    case TensorType::q4_0:
      return each_block(quantize_q4_0);
    default:
      __builtin_trap();  // the caller did not ask can_quantize()
  }
}

}  // namespace varve::quant
