// Chooses the kernels of MatMul and GatedMatMul.
#include <span>
#include <vector>

#include "kernels/gpu/matvec.h"

namespace varve::gpu {
namespace {

// A tile takes as long for a few tokens as for 128.
constexpr int32_t kMostUntiledTokens = 24;

bool takes_tiles(const auto& op, const ops::Matrix& weights) {
  return op.pass == ops::Pass::prefill && op.rows > kMostUntiledTokens && suits_tiles(weights);
}

// Tiles store the results of two neighbouring rows at once.
bool stores_pairs(const ops::Product& product) {
  return product.weights.rows % 2 == 0 && is_aligned(product.output.data);
}

HalfRows halve_input(Launcher& launcher, const auto& op, int32_t columns) {
  const auto rows = HalfRows::in(op.scratch, op.rows, columns);
  enqueue_halve_rows(launcher, op.input.data, op.rows, columns, rows);
  return rows;
}

}  // namespace

void enqueue(Launcher& launcher, const ops::MatMul& op) {
  std::vector<ops::Product> tiled;
  Matvec others(launcher, op.rows, op.scratch);
  for (const ops::Product& product : std::span(op.products, op.product_count)) {
    if (stores_pairs(product) && takes_tiles(op, product.weights)) {
      tiled.push_back(product);
    } else {
      others.add(op, product);
    }
  }
  if (!tiled.empty()) {
    const HalfRows input = halve_input(launcher, op, tiled[0].weights.columns);
    enqueue_tiled_matmul(launcher, tiled, op.rows, store_of(op), input);
  }
  others.run();
}

void enqueue(Launcher& launcher, const ops::GatedMatMul& op) {
  const bool tiled = takes_tiles(op, op.gate) && takes_tiles(op, op.up);
  const ops::Product gate{op.gate, op.output};
  const ops::Product up{op.up, op.output};
  if (tiled && op.gate.type == op.up.type) {
    Products both = Products::like(op.gate, op.rows, Store::overwrite);
    both.matrices[both.count++] = {op.gate.data.data, op.up.data.data, op.output.data,
                                   op.gate.rows};
    enqueue_tiled_matmul(launcher, both, halve_input(launcher, op, op.gate.columns));
  } else if (tiled && stores_pairs(gate)) {
    const HalfRows input = halve_input(launcher, op, op.gate.columns);
    enqueue_tiled_matmul(launcher, {&gate, 1}, op.rows, Store::overwrite, input);
    enqueue_tiled_matmul(launcher, {&up, 1}, op.rows, Store::gate, input);
  } else {
    Matvec product(launcher, op.rows, op.scratch);
    product.add(op);
    product.run();
  }
}

}  // namespace varve::gpu
