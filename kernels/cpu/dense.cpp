// Embed, RmsNorm, MatMul and GatedMatMul. In the first two a worker owns whole rows.
//
// A product has two phases: the input is rounded to int8 once, by rows, and then multiplied. There
// a worker owns a run of consecutive weight rows for a batch of up to 64 tokens. So it reads one
// long stretch of memory, and no sum is ever split between workers.

#include "kernels/cpu/dense.h"

#include "kernels/cpu/operations.h"
#include "kernels/quant/convert.h"

namespace varve::cpu {
namespace {

// The input of a product. Phase 0 rounds it into the scratch memory, and phase 1 multiplies.
struct ProductInput {
  const float* values;
  int32_t rows;
  int32_t columns;
  RoundedChunk* rounded;  // null if all weights are floats

  int32_t rounding_shares() const {
    return rounded == nullptr ? 1 : shares_for(uint64_t{4} * rows * columns, rows);
  }

  void round(const Task& task) const {
    if (rounded == nullptr) return;
    const Range part = part_of(rows, task.share);
    for (int64_t r = part.begin; r < part.end; ++r) {
      task.routines.round(values + r * columns, columns, rounded + r * rounded_chunks(columns));
    }
  }

  // The work is a list of every batch of kProductRows rows with every step of the weights' rows, so
  // that a thread's shares keep one batch in its cache. Calls f(batch, weight rows) for a share's.
  void for_my_part(int64_t weight_rows, Share share, auto&& f) const {
    const int64_t padded = (weight_rows + kWeightRowStep - 1) / kWeightRowStep * kWeightRowStep;
    const Range part = part_of(batches() * padded, share, kWeightRowStep);
    for (int64_t at = part.begin; at < part.end; at = (at / padded + 1) * padded) {
      const int64_t batch = at / padded;
      f(part_of(rows, {static_cast<int32_t>(batch), batches()}),
        Range{at % padded, std::min(part.end - batch * padded, weight_rows)});
    }
  }

  int32_t batches() const { return (rows + kProductRows - 1) / kProductRows; }

  int32_t product_shares(uint64_t weight_rows) const {
    return shares_for(weight_rows * columns * rows, weight_rows / kWeightRowStep * batches());
  }

  // Row r writes from output + r * stride on.
  std::span<const ProductRow> describe(Range batch, float* output, int64_t stride,
                                       ProductRow* into) const {
    for (int64_t r = batch.begin; r < batch.end; ++r) {
      into[r - batch.begin] = {values + r * columns,
                               rounded == nullptr ? nullptr : rounded + r * rounded_chunks(columns),
                               output + r * stride};
    }
    return {into, static_cast<size_t>(batch.size())};
  }
};

std::span<const ops::Product> products_of(const ops::MatMul& op) {
  return {op.products, static_cast<size_t>(op.product_count)};
}

ProductInput input_of(const ops::MatMul& op) {
  const bool rounds = std::ranges::any_of(products_of(op), [](const ops::Product& product) {
    return is_quantized(product.weights.type);
  });
  return {op.input.data, op.rows, op.products[0].weights.columns,
          rounds ? op.scratch.as<RoundedChunk>().data : nullptr};
}

ProductInput input_of(const ops::GatedMatMul& op) {
  const bool rounds = is_quantized(op.gate.type) || is_quantized(op.up.type);
  return {op.input.data, op.rows, op.gate.columns,
          rounds ? op.scratch.as<RoundedChunk>().data : nullptr};
}

int64_t total_weight_rows(const ops::MatMul& op) {
  int64_t rows = 0;
  for (const ops::Product& product : products_of(op)) rows += product.weights.rows;
  return rows;
}

}  // namespace

void normalize(const float* input, const float* gain, int32_t width, float epsilon, float* output,
               const Routines& routines) {
  const float mean_square = routines.dot(input, input, width) / static_cast<float>(width);
  const float factor = 1 / math::sqrt(mean_square + epsilon);
  for (int32_t i = 0; i < width; ++i) output[i] = input[i] * factor * gain[i];
}

ops::Matrix rows_of(const ops::Matrix& matrix, Range rows) {
  const uint64_t stride = row_bytes(matrix.type, matrix.columns);
  return {matrix.type, static_cast<int32_t>(rows.size()), matrix.columns,
          matrix.data.slice(rows.begin * stride, rows.size() * stride)};
}

void multiply_gated(const ops::Matrix& gate, const ops::Matrix& up,
                    std::span<const ProductRow> rows, const Routines& routines) {
  if (rows.empty()) return;
  routines.multiply(gate, rows, false);
  constexpr int64_t kRoom = kProductRows * kWeightRowStep * 4;
  float products[kRoom];
  ProductRow into_products[kProductRows];
  const int64_t step = kRoom / rows.size() / kWeightRowStep * kWeightRowStep;
  for (size_t r = 0; r < rows.size(); ++r) {
    into_products[r] = {rows[r].input, rows[r].rounded, products + r * step};
  }
  for (int64_t first = 0; first < up.rows; first += step) {
    const ops::Matrix part = rows_of(up, {first, std::min<int64_t>(first + step, up.rows)});
    routines.multiply(part, {into_products, rows.size()}, false);
    for (size_t r = 0; r < rows.size(); ++r) {
      float* output = rows[r].output + first;
      routines.gate(output, into_products[r].output, part.rows, output);
    }
  }
}

int32_t shares(const ops::Embed& op, int32_t /*phase*/) {
  return shares_for(op.rows.count * op.table.columns * 4, op.rows.count);
}

void run(const ops::Embed& op, const Task& task) {
  const size_t width = op.table.columns;
  const Range part = part_of(op.rows.count, task.share);
  for (int64_t r = part.begin; r < part.end; ++r) {
    const int32_t token = op.rows.data[r].token;
    const In<std::byte> row = rows_of(op.table, {token, token + 1}).data;
    const std::span output(op.output.data + r * width, width);
    quant::dequantize(op.table.type, {row.data, row.count}, output);
    if (op.scale == 1) continue;
    for (float& value : output) value *= op.scale;
  }
}

int32_t shares(const ops::RmsNorm& op, int32_t /*phase*/) {
  return shares_for(op.input.size_bytes(), op.input.count / op.width);
}

void run(const ops::RmsNorm& op, const Task& task) {
  const Range part = part_of(op.input.count / op.width, task.share);
  for (int64_t at = part.begin * op.width; at < part.end * op.width; at += op.width) {
    normalize(op.input.data + at, op.gain.data + at % op.gain.count, op.width, op.epsilon,
              op.output.data + at, task.routines);
  }
}

int32_t phases(const ops::MatMul& /*op*/) { return 2; }

int32_t shares(const ops::MatMul& op, int32_t phase) {
  const ProductInput input = input_of(op);
  return phase == 0 ? input.rounding_shares() : input.product_shares(total_weight_rows(op));
}

void run(const ops::MatMul& op, const Task& task) {
  const ProductInput input = input_of(op);
  if (task.phase == 0) return input.round(task);
  // The matrices are shared out as if they were one, so that a share reads one long run.
  input.for_my_part(total_weight_rows(op), task.share, [&](Range batch, Range part) {
    for (const auto& [weights, output] : products_of(op)) {
      const Range mine{std::max<int64_t>(part.begin, 0), std::min<int64_t>(part.end, weights.rows)};
      part = {part.begin - weights.rows, part.end - weights.rows};
      if (mine.size() <= 0) continue;
      ProductRow rows[kProductRows];
      task.routines.multiply(rows_of(weights, mine),
                             input.describe(batch, output.data + mine.begin, weights.rows, rows),
                             op.accumulate);
    }
  });
}

int32_t phases(const ops::GatedMatMul& /*op*/) { return 2; }

int32_t shares(const ops::GatedMatMul& op, int32_t phase) {
  const ProductInput input = input_of(op);
  return phase == 0 ? input.rounding_shares() : input.product_shares(op.gate.rows);
}

void run(const ops::GatedMatMul& op, const Task& task) {
  const ProductInput input = input_of(op);
  if (task.phase == 0) return input.round(task);
  input.for_my_part(op.gate.rows, task.share, [&](Range batch, Range part) {
    ProductRow rows[kProductRows];
    multiply_gated(rows_of(op.gate, part), rows_of(op.up, part),
                   input.describe(batch, op.output.data + part.begin, op.gate.rows, rows),
                   task.routines);
  });
}

}  // namespace varve::cpu
