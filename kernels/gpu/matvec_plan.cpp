// Plans a launch of matvec.cu on the host, whose opening comment explains pairs, teams and tiles.
// It chooses each matrix's team size and tile size, and whether the input is rounded in each block
// or by a launch before.
//
// If shared memory can hold all staged weights, the launch is one wave, with a large block on each
// multiprocessor. Otherwise it has many small blocks, so that some load while others multiply.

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
// Up to these sizes, that every block rounds the input costs less than a launch that does it once.
constexpr int32_t kMostValuesRoundedInBlock = 6144;
constexpr int32_t kMostBlocksRounding = 16;  // for each multiprocessor

bool stages_rows(const MatvecJob& job) { return job.formats[0].staged || job.formats[1].staged; }

uint32_t room_for(const MatvecJob& job, const RowFormat& format) {
  return format.staged ? staged_bytes(job.pair_rows * job.block_pairs, format.bytes) : 0;
}

uint32_t tile_bytes(const MatvecJob& job) {
  return room_for(job, job.formats[0]) + room_for(job, job.formats[1]);
}

// Of the weights that a pair reads, in all sweeps.
uint32_t pair_bytes(const MatvecJob& job) {
  return job.pair_rows * (job.formats[0].bytes + job.formats[1].bytes);
}

// How long a block takes, in steps over Q2_0. The other formats' steps take two, a batch of loads
// from L2 three, and the sums of a turn one.
double duration_of(const MatvecJob& job, int32_t teams) {
  const int32_t team = 1 << job.team_shift;
  uint32_t steps = 0;
  for (const RowFormat& format : std::span(job.formats, job.sweeps)) {
    steps += 1 + (format.quantized
                      ? divide_up(job.rounded.groups, team) * (job.rounded.transposed ? 1 : 2)
                      : divide_up(job.columns, 24 * team) * 3);
  }
  const double turns = static_cast<double>(job.block_pairs) / teams;
  return steps * std::max(turns, (turns + 1) / 2);
}

}  // namespace

Matvec::Matvec(Launcher& launcher, int32_t tokens, Out<std::byte> scratch)
    : launcher_(launcher), scratch_(scratch), work_{.tokens = tokens} {}

void Matvec::add(const ops::MatMul& op, const ops::Product& product) {
  add_job({product.weights}, op.input.data, product.output.data).store = store_of(op);
}

void Matvec::add(const ops::MatMul& op) {
  for (const ops::Product& product : std::span(op.products, op.product_count)) add(op, product);
}

void Matvec::add(const ops::GatedMatMul& op) {
  add_job({op.gate, op.up}, op.input.data, op.output.data).matrix.up = op.up.data.data;
}

void Matvec::add(const ExpertStage& stage, const float* input) {
  work_.experts = stage;
  if (stage.gated) {
    add_job({shape_of(stage.op.gate), shape_of(stage.op.up)}, input, stage.output, true);
  } else {
    add_job({shape_of(stage.op.down)}, input, stage.output, true);
  }
}

MatvecJob& Matvec::add_job(std::initializer_list<ops::Matrix> matrices, const float* input,
                           float* output, bool routed) {
  const ops::Matrix& first = *matrices.begin();
  const bool one_type = first.type == std::rbegin(matrices)->type;
  const bool transposed = std::ranges::all_of(matrices, [](const ops::Matrix& weights) {
    return weights.type == TensorType::q2_0 || !is_quantized(weights.type);
  });
  MatvecJob& job = work_.jobs[work_.count++];
  job = {.matrix = {.weights = first.data.data, .output = output, .rows = first.rows},
         .columns = first.columns,
         .sweeps = static_cast<uint8_t>(one_type ? 1 : 2),
         .pair_rows = static_cast<uint8_t>(one_type && matrices.size() == 2 ? 1 : 2),
         .routed = routed,
         .input = input,
         .rounded = {.groups = first.columns / quant::kGroupSize, .transposed = transposed}};
  std::ranges::transform(matrices, job.formats, [&](const ops::Matrix& weights) {
    const auto index = static_cast<uint8_t>(&info_of(weights.type) - kTensorTypes.data());
    return RowFormat{.bytes = static_cast<uint32_t>(row_bytes(weights.type, weights.columns)),
                     .type_index = weights.type == TensorType::q2_0 && !transposed
                                       ? kUntransposedTwoBits
                                       : index,
                     .quantized = is_quantized(weights.type),
                     .staged = is_staged(weights.type, routed),
                     .wide = !routed && weights.columns % 8 == 0};
  });
  return job;
}

int32_t Matvec::copies_of(const MatvecJob& job) const {
  return job.routed ? static_cast<int32_t>(work_.experts.op.groups.count) : 1;
}

// Not beside float weights: rounding renumbers the tokens' rows, which those read in place.
bool Matvec::rounds_in_block(const MatvecJob& job) const {
  const int32_t most_values = kMostValuesRoundedInBlock * (threads_ > kSmallThreads ? 2 : 1);
  return std::ranges::all_of(std::span(job.formats, job.sweeps), &RowFormat::quantized) &&
         std::min(work_.tokens, kMatvecTokens) * job.columns <= most_values &&
         job.blocks <= kMostBlocksRounding * launcher_.card().multiprocessors;
}

uint32_t Matvec::shared_bytes_of(const MatvecJob& job) const {
  const int32_t rounded_rows = rounds_in_block(job) ? std::min(work_.tokens, kMatvecTokens) : 0;
  return tile_bytes(job) + job.rounded.bytes(rounded_rows);
}

// The team orders the sums, so it depends on the matrix and the card alone. It grows while the card
// is not full or its rows overfill a small tile, if that leaves each thread a few steps.
void Matvec::choose_team(MatvecJob& job) const {
  const int32_t largest = job.quantized() ? job.rounded.groups / 3 : job.columns / 16;
  const int64_t full = launcher_.card().multiprocessors * (job.quantized() ? 256 : 4096);
  int32_t team = quant::kLanes;
  const auto overfills = [&] {
    return job.quantized() && kSmallThreads / team * pair_bytes(job) > kSmallTileBytes;
  };
  while (!job.routed && 2 * team <= std::min(largest, kSmallThreads) &&
         (int64_t{job.pairs()} * team < full || overfills())) {
    team *= 2;
  }
  job.team_shift = std::countr_zero(static_cast<uint32_t>(team));
}

// A large block for each multiprocessor, if shared memory holds all staged weights. Then the
// input is rounded once on each, and an early start cannot heap blocks on the first that have room.
// The quickest blocks grow until there are few enough.
bool Matvec::plan_one_wave() {
  if (std::ranges::none_of(jobs(), stages_rows)) return false;
  threads_ = kMostMatvecThreads;
  const auto with_pairs = [&](MatvecJob job, int32_t pairs) {
    job.block_pairs = pairs;
    job.blocks = static_cast<int32_t>(divide_up(job.pairs(), pairs));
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
        (!stages_rows(grown) && grown.block_pairs * pair_bytes(grown) > kMostFloatTileBytes))
      return false;
    *quickest = grown;
  }
}

// Teams take several short pairs in turn, unless that leaves the card empty.
void Matvec::plan_small_tiles() {
  threads_ = kSmallThreads;
  int64_t all_pairs = 0;
  for (const MatvecJob& job : jobs()) all_pairs += int64_t{job.pairs()} * copies_of(job);
  const int64_t at_once = int64_t{kSmallBlocksAtOnce} * launcher_.card().multiprocessors;
  for (MatvecJob& job : jobs()) {
    const auto bytes = [&](int32_t pairs) { return pairs * pair_bytes(job); };
    int32_t pairs = threads_ >> job.team_shift;
    while (stages_rows(job) && pairs > 1 && bytes(pairs) > kSmallTileBytes) pairs /= 2;
    while (all_pairs > pairs * at_once && bytes(2 * pairs) <= kSmallTileBytes / 2) pairs *= 2;
    job.block_pairs = pairs;
    job.blocks = static_cast<int32_t>(divide_up(job.pairs(), pairs));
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

void Matvec::run() {
  if (work_.count == 0) return;
  // Blocks of floats wait for each of their loads, and should not be the last to start.
  std::ranges::sort(jobs(), {}, stages_rows);
  for (MatvecJob& job : jobs()) choose_team(job);
  if (!plan_one_wave()) plan_small_tiles();

  work_.raise = launcher_.take_raise();
  Grid grid{dim3(work_.raise.flag != nullptr ? 1 : 0), static_cast<uint32_t>(threads_)};
  for (MatvecJob& job : jobs()) {
    job.matrix.first_block = static_cast<int32_t>(grid.blocks.x);
    grid.blocks.x += job.blocks * copies_of(job);
    job.second_at = room_for(job, job.formats[0]);
    job.rounded_at = tile_bytes(job);
    job.rounds_in_block = rounds_in_block(job);
    if (job.quantized() && !job.rounds_in_block) round_ahead(job);
    grid.shared_bytes = std::max(grid.shared_bytes, shared_bytes_of(job));
  }
  if (std::ranges::none_of(jobs(), &MatvecJob::routed)) {
    // A matrix too small to fill the card is better read again for each few tokens.
    if (grid.blocks.x <= kMostBlocksOfASmallMatrix) work_.block_tokens = kMatvecTokens;
    grid.blocks.y = divide_up(work_.tokens, work_.block_tokens);
  }
  enqueue_matvec(launcher_, grid, work_);
}

}  // namespace varve::gpu
