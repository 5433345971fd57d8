#pragma once

#include <string_view>

#include "kernels/ops/dense.h"

// Hyper-connections: a residual of several streams, which each branch reads as a learned mixture
// and adds to with a learned weight per stream.
namespace varve::ops {

inline constexpr int32_t kMaxStreams = 8;

// residual[row][stream] += weights[row][stream] * branch[row]. Without weights, every stream is set
// to the branch. Without a branch, nothing changes.
struct HyperUpdate {
  static constexpr std::string_view kName = "hyper_update";
  int32_t rows = 0;
  int32_t streams = 0;
  int32_t width = 0;
  Out<float> residual;  // [rows][streams][width]
  In<float> branch;     // [rows][width]
  In<float> weights;    // [rows][streams]

  void regions(auto&& f) const { f(residual), f(branch), f(weights); }
};

// Makes the update that the last branch left, and reads the next branch's input:
//   n = the residual with each stream normalised on its own, as RmsNorm does
//   output = mean over streams of n * sigmoid(up * silu(down * n / streams))
//   weights = 2 * sigmoid(inject * n / streams)
// The products are MatMul's. `output` and `weights` overlap nothing that the update reads.
struct HyperRead {
  static constexpr std::string_view kName = "hyper_read";
  Pass pass = Pass::decode;
  HyperUpdate update;
  In<float> gain;  // [streams][width]
  float epsilon = 0;
  Matrix down;         // rank rows of streams * width
  Matrix up;           // streams * width rows of rank
  Matrix inject;       // a row per stream; none in the read after the last layer
  Out<float> output;   // [rows][width]
  Out<float> weights;  // [rows][streams]; empty without `inject`
  Out<std::byte> scratch;

  void regions(auto&& f) const {
    update.regions(f), f(gain), f(down.data), f(up.data), f(inject.data);
    f(output), f(weights), f(scratch);
  }
};

// Room for n, for both products, and for MatMul's own needs. `columns` is streams * width.
constexpr uint64_t hyper_read_scratch_bytes(uint64_t rows, uint64_t columns, uint64_t rank) {
  return rows * (2 * columns + rank) * 4 + 1024 +
         matmul_scratch_bytes(rows, columns > rank ? columns : rank);
}

}  // namespace varve::ops
