#pragma once

#include "kernels/gpu/halves.cuh"
#include "kernels/gpu/products.h"
#include "kernels/gpu/reduce.cuh"
#include "kernels/quant/dot.h"

namespace varve::gpu {

// Rounds values 4 * quad to 4 * quad + 3 of a row, with the bits of quant::round_group. Eight
// neighbouring lanes hold a group; the whole warp calls it, and lanes past the row store nothing.
VARVE_DEVICE void store_rounded(const RoundedRows& rows, int32_t row, int32_t quad, float4 values) {
  const uint32_t own_largest =
      max(max(math::magnitude_bits(values.x), math::magnitude_bits(values.y)),
          max(math::magnitude_bits(values.z), math::magnitude_bits(values.w)));
  const float largest = math::from_bits(reduce_warp<8>(own_largest, Max{}));
  const float factor = quant::rounding_factor(largest);
  const uint32_t word =
      quant::round_to_byte(values.x, factor) | quant::round_to_byte(values.y, factor) << 8 |
      quant::round_to_byte(values.z, factor) << 16 | quant::round_to_byte(values.w, factor) << 24;
  const int32_t sum = reduce_warp<8>(dot4(word, quant::kEachByte, 0), Sum{});

  const int32_t group = quad / 8;
  if (group >= rows.groups) return;
  uint4* half = rows.words + (int64_t{row} * 2 + quad % 8 / 4) * rows.groups + group;
  reinterpret_cast<uint32_t*>(half)[quad % 4] = word;
  if (quad % 8 == 0) {
    rows.scales[int64_t{row} * rows.groups + group] = {quant::rounding_scale(largest), sum};
  }
}

VARVE_DEVICE quant::RoundedGroup load_rounded(const RoundedRows& rows, int32_t row, int32_t group) {
  const uint32_t at = row * rows.groups;
  const uint4 low = rows.words[2 * at + group];
  const uint4 high = rows.words[2 * at + rows.groups + group];
  const RoundedRows::Scale scale = rows.scales[at + group];
  return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}, scale.scale, scale.sum};
}

// Converts one row, as thread `thread` of `threads`. `largest_of` finds the maximum among them.
template <class Largest>
VARVE_DEVICE void halve_row(const float* input, int32_t columns, int64_t row,
                            const HalfRows& output, int32_t thread, int32_t threads,
                            Largest largest_of) {
  const int32_t octets = columns / 8;
  const auto* own = reinterpret_cast<const Octet<TensorType::f32>*>(input) + row * octets;
  uint32_t largest = 0;
  for (int32_t i = thread; i < octets; i += threads) {
    const Octet<TensorType::f32> values = own[i];
#pragma unroll
    for (int j = 0; j < 8; ++j) largest = max(largest, math::magnitude_bits(values[j]));
  }
  // Biased; it brings the largest magnitude to [2^14, 2^15).
  const uint32_t exponent = min(127U + 127 + 14 - (largest_of(largest) >> 23), 250U);
  const float factor = math::from_bits(exponent << 23);
  if (thread == 0) output.scales[row] = math::from_bits((254 - exponent) << 23);

  for (int32_t i = thread; i < output.row_units; i += threads) {
    Octet<TensorType::f32> values{};
    if (i < octets) values = own[i];
    const auto pack = [&](int a, int b) {
      return pack_f16(values[a] * factor, values[b] * factor);
    };
    output.units[row * output.row_units + i] =
        make_uint4(pack(0, 2), pack(1, 3), pack(4, 6), pack(5, 7));
  }
}

}  // namespace varve::gpu
