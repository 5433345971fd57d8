// Cuts the matrices of a Matvec into blocks.
#include <algorithm>
#include <bit>
#include <span>

#include "kernels/gpu/matvec.h"
#include "kernels/quant/dot.h"

namespace varve::gpu {
namespace {

// Several blocks with such tiles share a multiprocessor, so that some load while others multiply.
constexpr int32_t kSmallThreads = 128;
constexpr uint32_t kSmallTileBytes = 48 * 1024;
constexpr int32_t kSmallBlocksAtOnce = 8;
constexpr uint32_t kMostBlocksOfASmallMatrix = 8;
constexpr uint32_t kMostFloatTileBytes = 320 * 1024;
// Beside a block's tile and its input: the kernel's own shared memory.
constexpr uint32_t kOtherSharedBytes = 2 * 1024;
// Up to these sizes, that every block rounds the input costs less than a launch that does it once.
constexpr int32_t kMostValuesRoundedInBlock = 6144;
constexpr int32_t kMostBlocksRounding = 16;  // for each multiprocessor

uint32_t tile_bytes(const MatvecJob& job) {
  return job.quantized ? 2 * job.half_tile_units() * 16 : 0;
}

// How long a block takes, in steps over Q2_0. The other formats' steps take two, a batch of loads
// from L2 three, and the sums of a turn one.
double duration_of(const MatvecJob& job, int32_t teams) {
  const int32_t team = 1 << job.team_shift;
  const uint32_t steps =
      job.quantized ? divide_up(job.rounded.groups, team) * (job.rounded.transposed ? 1 : 2)
                    : divide_up(job.columns, 24 * team) * 3;
  const double turns = static_cast<double>(job.block_pairs) / teams;
  return (steps + 1) * std::max(turns, (turns + 1) / 2);
}

}  // namespace

Matvec::Matvec(Launcher& launcher, int32_t tokens, Out<std::byte> scratch)
    : launcher_(launcher), scratch_(scratch), work_{.tokens = tokens} {}

void Matvec::add(const ops::MatMul& op, const ops::Product& product) {
  add_job(product.weights, op.input.data, product.output.data).accumulate = op.accumulate;
}

void Matvec::add(const ops::MatMul& op) {
  for (const ops::Product& product : std::span(op.products, op.product_count)) add(op, product);
}

void Matvec::add(const ops::GatedMatMul& op) {
  if (op.gate.type != op.up.type) launcher_.refuse("its two matrices differ in type");
  if (!is_aligned(op.up.data.data)) launcher_.refuse("its weights must be aligned to 16 bytes");
  add_job(op.gate, op.input.data, op.output.data).matrix.up = op.up.data.data;
}

void Matvec::add(const ExpertStage& stage, const float* input) {
  work_.experts = stage;
  MatvecJob& job =
      add_job({stage.shape.type, stage.shape.rows, stage.shape.columns}, input, stage.output);
  job.routed = true;
  job.wide = false;
}

MatvecJob& Matvec::add_job(const ops::Matrix& weights, const float* input, float* output) {
  const bool quantized = is_quantized(weights.type);
  if (!is_aligned(weights.data.data)) {
    launcher_.refuse("its weights must be aligned to 16 bytes");
  }
  if (quantized && !(is_aligned(input) && is_aligned(scratch_.data))) {
    launcher_.refuse("its input and scratch must be aligned to 16 bytes");
  }
  return work_.jobs[work_.count++] = {
             .matrix = {.weights = weights.data.data, .output = output, .rows = weights.rows},
             .type_index = static_cast<uint32_t>(&info_of(weights.type) - kTensorTypes.data()),
             .columns = weights.columns,
             .row_bytes = static_cast<uint32_t>(row_bytes(weights.type, weights.columns)),
             .quantized = quantized,
             .wide = weights.columns % 8 == 0 && is_aligned(input),
             .input = input,
             .rounded = {.groups = weights.columns / quant::kGroupSize,
                         .transposed = weights.type == TensorType::q2_0}};
}

int32_t Matvec::pairs_of(const MatvecJob& job) const {
  return job.routed ? work_.experts.pairs() : job.matrix.pairs();
}

int32_t Matvec::copies_of(const MatvecJob& job) const {
  return job.routed ? static_cast<int32_t>(work_.experts.op.groups.count) : 1;
}

bool Matvec::rounds_in_block(const MatvecJob& job) const {
  const int32_t most_values = kMostValuesRoundedInBlock * (threads_ > kSmallThreads ? 2 : 1);
  return job.quantized && std::min(work_.tokens, kMatvecTokens) * job.columns <= most_values &&
         job.blocks <= kMostBlocksRounding * launcher_.card().multiprocessors;
}

uint32_t Matvec::shared_bytes_of(const MatvecJob& job) const {
  const int32_t rounded_rows = rounds_in_block(job) ? std::min(work_.tokens, kMatvecTokens) : 0;
  return tile_bytes(job) + job.rounded.bytes(rounded_rows);
}

// The team orders the sums, so it depends on the matrix and the card alone. It grows while the card
// is not full or its rows overfill a small tile, if that leaves each thread a few steps.
void Matvec::choose_team(MatvecJob& job) const {
  const int32_t largest = job.quantized ? job.rounded.groups / 3 : job.columns / 16;
  const int64_t full = launcher_.card().multiprocessors * (job.quantized ? 256 : 4096);
  int32_t team = quant::kLanes;
  const auto overfills = [&] {
    return job.quantized && kSmallThreads / team * 2 * job.row_bytes > kSmallTileBytes;
  };
  while (!job.routed && 2 * team <= std::min(largest, kSmallThreads) &&
         (int64_t{pairs_of(job)} * team < full || overfills())) {
    team *= 2;
  }
  job.team_shift = std::countr_zero(static_cast<uint32_t>(team));
}

// A large block for each multiprocessor, if shared memory holds all quantised weights. Then the
// input is rounded once on each, and an early start cannot heap blocks on the first that have room.
// The quickest blocks grow until there are few enough.
bool Matvec::plan_one_wave() {
  if (std::ranges::none_of(jobs(), &MatvecJob::quantized)) return false;
  threads_ = kMostMatvecThreads;
  const auto with_pairs = [&](MatvecJob job, int32_t pairs) {
    job.block_pairs = pairs;
    job.blocks = static_cast<int32_t>(divide_up(pairs_of(job), pairs));
    return job;
  };
  const auto fits = [&](const MatvecJob& job) {
    return shared_bytes_of(job) + kOtherSharedBytes <= launcher_.card().shared_bytes;
  };
  for (MatvecJob& job : jobs()) job = with_pairs(job, 1);
  for (;;) {
    int32_t blocks = 1;  // one may raise a flag
    MatvecJob* quickest = nullptr;
    MatvecJob grown;
    for (MatvecJob& job : jobs()) {
      blocks += job.blocks * copies_of(job);
      const int32_t teams = threads_ >> job.team_shift;
      const MatvecJob next =
          with_pairs(job, job.block_pairs + (job.block_pairs < teams ? 1 : teams));
      if (job.blocks <= 1 || !fits(next)) continue;
      if (quickest != nullptr &&
          duration_of(next, teams) >= duration_of(grown, threads_ >> grown.team_shift))
        continue;
      quickest = &job;
      grown = next;
    }
    if (blocks <= launcher_.card().multiprocessors) return std::ranges::all_of(jobs(), fits);
    // Floats need no shared memory, but a few blocks must not be left with a large matrix of them.
    if (quickest == nullptr ||
        (!grown.quantized && 2 * grown.block_pairs * grown.row_bytes > kMostFloatTileBytes))
      return false;
    *quickest = grown;
  }
}

// Teams take several short pairs in turn, unless that leaves the card empty.
void Matvec::plan_small_tiles() {
  threads_ = kSmallThreads;
  int64_t all_pairs = 0;
  for (const MatvecJob& job : jobs()) all_pairs += int64_t{pairs_of(job)} * copies_of(job);
  const int64_t at_once = int64_t{kSmallBlocksAtOnce} * launcher_.card().multiprocessors;
  for (MatvecJob& job : jobs()) {
    const auto bytes = [&](int32_t pairs) { return 2 * pairs * job.row_bytes; };
    int32_t pairs = threads_ >> job.team_shift;
    while (job.quantized && pairs > 1 && bytes(pairs) > kSmallTileBytes) pairs /= 2;
    while (all_pairs > pairs * at_once && bytes(2 * pairs) <= kSmallTileBytes / 2) pairs *= 2;
    job.block_pairs = pairs;
    job.blocks = static_cast<int32_t>(divide_up(pairs_of(job), pairs));
  }
}

void Matvec::round_ahead(MatvecJob& job) {
  for (const MatvecJob& other : std::span(work_.jobs, &job)) {
    if (other.input != job.input || other.rounded.chunks == nullptr ||
        other.rounded.transposed != job.rounded.transposed) {
      continue;
    }
    job.rounded = other.rounded;
    return;
  }
  const ExpertStage& stage = work_.experts;
  const int32_t rows = work_.tokens * (job.routed && !stage.gated ? stage.op.used : 1);
  job.rounded.chunks = carve(scratch_, job.rounded.bytes(rows)).as<RoundedRows::Chunk>().data;
  enqueue_round_rows(launcher_, job.input, rows, job.rounded);
}

void Matvec::run(Raise raise) {
  // Blocks of floats wait for each of their loads, and should not be the last to start.
  std::ranges::sort(jobs(), {}, &MatvecJob::quantized);
  for (MatvecJob& job : jobs()) choose_team(job);
  if (!plan_one_wave()) plan_small_tiles();

  work_.raise = raise;
  Grid grid{dim3(raise.flag != nullptr ? 1 : 0), static_cast<uint32_t>(threads_)};
  for (MatvecJob& job : jobs()) {
    job.matrix.first_block = static_cast<int32_t>(grid.blocks.x);
    grid.blocks.x += job.blocks * copies_of(job);
    if (job.quantized && !rounds_in_block(job)) round_ahead(job);
    grid.shared_bytes = std::max(grid.shared_bytes, shared_bytes_of(job));
  }
  if (std::ranges::none_of(jobs(), &MatvecJob::routed)) {
    // A matrix too small to fill the card is better read again for each few tokens.
    if (grid.blocks.x <= kMostBlocksOfASmallMatrix) work_.block_tokens = kMatvecTokens;
    grid.blocks.y = divide_up(work_.tokens, work_.block_tokens);
  }
  if (grid.shared_bytes + kOtherSharedBytes > launcher_.card().shared_bytes) {
    launcher_.refuse("two of its rows do not fit in shared memory");
  }
  enqueue_matvec(launcher_, grid, work_);
}

}  // namespace varve::gpu
