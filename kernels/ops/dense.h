#pragma once

#include <string_view>

#include "kernels/ops/operands.h"

namespace varve::ops {

// output[r] = scale * table[rows[r].token]
struct Embed {
  static constexpr std::string_view kName = "embed";
  Matrix table;
  In<Row> rows;
  Out<float> output;
  float scale = 1;

  void regions(auto&& f) const { f(table.data), f(rows), f(output); }
};

// Each run of `width` values becomes x / sqrt(mean(x^2) + epsilon) * gain. The gain is a whole
// number of runs long, and repeats. `output` may be `input`.
struct RmsNorm {
  static constexpr std::string_view kName = "rms_norm";
  In<float> input;
  In<float> gain;
  Out<float> output;
  int32_t width = 0;
  float epsilon = 0;

  void regions(auto&& f) const { f(input), f(gain), f(output); }
};

struct Product {
  Matrix weights;
  Out<float> output;  // [rows][weights.rows]
};

// Multiplies one input by up to five matrices, whose types may differ. Against quantised weights
// the input is rounded to int8 first (kernels/quant/); on the CPU, float weights see it unrounded.
struct MatMul {
  static constexpr std::string_view kName = "matmul";
  static constexpr int32_t kMaxProducts = 5;
  Pass pass = Pass::decode;
  int32_t rows = 0;
  In<float> input;  // [rows][columns]
  Product products[kMaxProducts];
  int32_t product_count = 0;
  bool accumulate = false;  // adds to the outputs
  Out<std::byte> scratch;

  void regions(auto&& f) const {
    f(input), f(scratch);
    for (const Product& product : products) f(product.weights.data), f(product.output);
  }
};

// output = silu(gate * input) * (up * input); the two matrices have one shape, and any types.
struct GatedMatMul {
  static constexpr std::string_view kName = "gated_matmul";
  Pass pass = Pass::decode;
  int32_t rows = 0;
  In<float> input;
  Matrix gate;
  Matrix up;
  Out<float> output;
  Out<std::byte> scratch;

  void regions(auto&& f) const { f(input), f(gate.data), f(up.data), f(output), f(scratch); }
};

// Enough for MatMul and GatedMatMul on any device.
constexpr uint64_t matmul_scratch_bytes(uint64_t rows, uint64_t columns) {
  return (rows + 128) * (columns + 320) * 4;
}

}  // namespace varve::ops
