#pragma once

#include <span>

#include "kernels/gpu/experts.h"
#include "kernels/gpu/transfer.h"

// Matrices times a few tokens: bound by the weights' bytes, which are read once for 64 tokens. A
// token's result depends neither on the other tokens nor on the other matrices of its launch.
namespace varve::gpu {

// The tokens that share a pass over the weights, and the most that share a block.
inline constexpr int kMatvecTokens = 8;
inline constexpr int kMatvecBlockTokens = ops::kMaxDecodeRows;
inline constexpr int kMostMatvecThreads = 512;
// Weights are staged in whole lines: otherwise pinned RAM is read at 40% of the link's rate.
inline constexpr uint32_t kLineBytes = 128;

// One matrix of a launch, or one stage of routed experts. A team of threads takes a pair of rows.
struct MatvecJob {
  PairedMatrix matrix;      // routed experts find their own weights
  uint32_t type_index = 0;  // in kTensorTypes
  int32_t columns = 0;
  uint32_t row_bytes = 0;
  bool accumulate = false;
  bool routed = false;
  bool quantized = false;
  bool wide = false;  // float weights and their input can be read in octets
  const float* input = nullptr;
  RoundedRows rounded;  // without chunks, each block rounds the input for itself

  int32_t team_shift = 0;  // a team of 16 sums in the CPU's order
  int32_t block_pairs = 0;
  int32_t blocks = 0;  // of routed experts: for each group

  // Shared memory holds two of these for a block's quantised rows, and then its rounded input.
  VARVE_PORTABLE uint32_t half_tile_units() const {
    return (block_pairs * row_bytes / kLineBytes + 2) * (kLineBytes / 16);
  }
};

struct MatvecWork {
  int32_t tokens = 0;
  int32_t block_tokens = kMatvecBlockTokens;
  int32_t count = 0;
  Raise raise;  // if there is one, by block 0
  MatvecJob jobs[ops::MatMul::kMaxProducts];
  ExpertStage experts;
};

void enqueue_matvec(Launcher& launcher, const Grid& grid, const MatvecWork& work);

// Collects products that do not depend on each other, whatever their types, into one launch.
class Matvec {
 public:
  // Rounded inputs may go to `scratch`.
  Matvec(Launcher& launcher, int32_t tokens, Out<std::byte> scratch);

  void add(const ops::MatMul& op, const ops::Product& product);
  void add(const ops::MatMul& op);
  void add(const ops::GatedMatMul& op);
  // With the CPU's bits. A second stage must come right after its first.
  void add(const ExpertStage& stage, const float* input);
  void run(Raise raise = {});

 private:
  MatvecJob& add_job(const ops::Matrix& weights, const float* input, float* output);
  int32_t pairs_of(const MatvecJob& job) const;
  int32_t copies_of(const MatvecJob& job) const;
  bool rounds_in_block(const MatvecJob& job) const;
  uint32_t shared_bytes_of(const MatvecJob& job) const;
  void choose_team(MatvecJob& job) const;
  bool plan_one_wave();
  void plan_small_tiles();
  void round_ahead(MatvecJob& job);

  std::span<MatvecJob> jobs() { return std::span(work_.jobs).first(work_.count); }

  Launcher& launcher_;
  Out<std::byte> scratch_;
  MatvecWork work_;
  int32_t threads_ = 0;
};

}  // namespace varve::gpu
