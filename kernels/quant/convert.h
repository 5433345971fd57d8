#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/quant/tensor_type.h"

// Whole blocks of weights to and from F32. `bytes` has row_bytes(type, values.size()) bytes.
namespace varve::quant {

void dequantize(TensorType type, std::span<const std::byte> bytes, std::span<float> values);

// The float types, Q8_0 and Q4_0.
bool can_quantize(TensorType type);
void quantize(TensorType type, std::span<const float> values, std::span<std::byte> bytes);

// Valid blocks of any type whose weights have a mean near 0 and about this standard deviation. Made
// straight from random bits, at gigabytes a second; every code of the format occurs.
void fill_random(TensorType type, uint64_t seed, float deviation, std::span<std::byte> bytes);

}  // namespace varve::quant
