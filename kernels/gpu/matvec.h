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
// Beside the indices of kTensorTypes: Q2_0 that shares its input with another type, and so cannot
// have it transposed.
inline constexpr uint8_t kUntransposedTwoBits = kTensorTypes.size();

// How one matrix's rows are read.
struct RowFormat {
  uint32_t bytes = 0;
  uint8_t type_index = 0;  // in kTensorTypes
  bool quantized = false;
  bool staged = false;  // see is_staged()
  bool wide = false;    // float weights and their input can be read in octets
};

// One matrix of a launch, a gate with its up, or one stage of routed experts. A team, which is 16
// or more neighbouring threads, takes a pair of rows. If gate and up have one type, a pair is a row
// of each. Otherwise a block makes two sweeps over pairs of neighbours: the gate's, and then the
// up's.
struct MatvecJob {
  PairedMatrix matrix;   // routed experts find their own weights
  RowFormat formats[2];  // the second is the up's, and empty without one
  int32_t columns = 0;
  int32_t block_pairs = 0;
  int32_t blocks = 0;  // of routed experts: for each group
  uint8_t sweeps = 1;
  uint8_t pair_rows = 2;   // how many of one matrix's rows a pair has
  uint8_t team_shift = 0;  // a team of 16 sums in the CPU's order
  bool routed = false;

  const float* input = nullptr;
  RoundedRows rounded;
  bool rounds_in_block = false;  // then `rounded` has no chunks
  Store store = Store::overwrite;
  // Shared memory holds a block's staged rows of the first format, then from these bytes on those
  // of the second, and its rounded input.
  uint32_t second_at = 0;
  uint32_t rounded_at = 0;

  VARVE_PORTABLE int32_t pairs() const {
    return pair_rows == 1 ? matrix.rows : (matrix.rows + 1) / 2;
  }
  bool quantized() const { return formats[0].quantized || formats[1].quantized; }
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
  void run();

 private:
  MatvecJob& add_job(std::initializer_list<ops::Matrix> matrices, const float* input, float* output,
                     bool routed = false);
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
