// The vector form of the inner loops in kernels/cpu/routines.h, written once and compiled for AVX2
// and for AVX-512 (see target.h). All of it runs on one worker's share, and gives the bits of the
// scalar form. Start at multiply() below, which chooses among the matrix products.
//
// Words used throughout this folder:
// - group: 32 consecutive weights or activations that share a scale.
// - lane: one 32-bit element of a vector. kernels/quant/dot.h, "the specification", sums a row in
//   16 lanes: group g goes to lane g mod 16.
// - chunk: 16 groups, one for each of those lanes.
// - slice: as many groups as one vector has lanes: a chunk with AVX-512, half of one with AVX2.
// - word: four int8 values in one lane. A group has eight.
// - input: one token's row of activations.
#pragma once

#include "kernels/cpu/vector/cache_products.h"
#include "kernels/cpu/vector/elementwise.h"
#include "kernels/cpu/vector/float_products.h"
#include "kernels/cpu/vector/quantized_products.h"
#include "kernels/cpu/vector/quarter_products.h"
#include "kernels/cpu/vector/recurrence.h"
#include "kernels/cpu/vector/rounding.h"
#include "kernels/cpu/vector/two_bit_products.h"

namespace varve::cpu::VARVE_ISA {

inline void multiply(const ops::Matrix& weights, std::span<const ProductRow> rows,
                     bool accumulate) {
  if (two_bits::suits(weights, rows.size())) return two_bits::multiply(weights, rows, accumulate);
  if (quarters::suits(weights, rows.size()))
    return quarters::multiply(weights, rows[0], accumulate);
  quant::visit_format(weights.type, [&]<class F>(F) {
    if constexpr (!F::kQuantized) {
      multiply_floats<F>(weights, rows, accumulate);
    } else {
      multiply_quantized<Unpacker<F::kType>>(weights, rows, accumulate);
    }
  });
}

// The portable loop, with FMA as an instruction instead of a call.
[[gnu::flatten]] inline void sin_cos(const float* frequencies, int32_t count, float position,
                                     float* sines, float* cosines) {
  sin_cos_each(frequencies, count, position, sines, cosines);
}

inline uint32_t read_all(const std::byte* data, uint64_t bytes) {
  Words all{};
  for (const std::byte* end = data + bytes; data < end; data += 256) {
    prefetch<256>(data, kPrefetchBytes);
    VARVE_UNROLL
    for (size_t at = 0; at < 256; at += sizeof all) all ^= load<Words>(data + at);
  }
  return sum_of(add_pairs(all));
}

inline uint32_t multiply_in_registers(uint64_t multiply_adds) {
  constexpr int32_t kChains = 12;
  Ints sums[kChains] = {};
  Words operand = lane_numbers();
  for (uint64_t i = 0; i < multiply_adds / (kChains * sizeof operand); ++i) {
    VARVE_UNROLL
    for (Ints& sum : sums) {
      asm volatile("" : "+v"(operand));  // hides that the products repeat
      sum = add_products<127, 1>(sum, &operand, &operand);
    }
  }
  VARVE_UNROLL
  for (const Ints& sum : sums) operand += Words(sum);
  return operand[0];
}

constinit const Routines kRoutines = {
    round,     multiply, dot,     gate,         sigmoid_gate,         to_f16,
    sin_cos,   score,    largest, exponentiate, add_weighted,         step_strip,
    summarize, weigh,    tally,   read_all,     multiply_in_registers};

}  // namespace varve::cpu::VARVE_ISA
