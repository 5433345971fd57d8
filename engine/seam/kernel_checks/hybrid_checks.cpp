// The operations that carry state, the indexer and the hyper-connections.
#include <cmath>
#include <numeric>

#include "engine/seam/kernel_checks/support.h"
#include "kernels/quant/convert.h"

namespace varve::kernel_checks {
namespace {

constexpr int32_t kStateSlots = 3;
constexpr int32_t kLongestHistory = 15;
constexpr double kTolerance = 1e-4;

// A long chunk with the sizes of real models may have kernels of its own, which compute in F16.
enum class Sizes : uint8_t { any, chunk };
constexpr double kHalfTolerance = 5e-3;

// A batch of sequences, and random data that is the same for every device.
class Batch {
 public:
  explicit Batch(const Trial& trial, Sizes sizes = Sizes::any)
      : pass(sizes == Sizes::chunk || pick_flag(trial) ? ops::Pass::prefill : ops::Pass::decode),
        replay(sizes == Sizes::any && trial.pick(0, 3) == 3),
        seed_(pick_random(trial)) {
    const bool decode = pass == ops::Pass::decode;
    const bool drafts = decode && pick_flag(trial);
    for (int32_t slot = decode ? trial.pick(0, kStateSlots - 1) : 0; slot >= 0; --slot) {
      // The state is noise. A real history has zeros before position 0, on which a GPU relies.
      const int32_t first = pick_flag(trial) ? trial.pick(kLongestHistory, 700) : 0;
      const int32_t count = trial.pick(sizes == Sizes::chunk ? 100 : 1, decode ? 5 : 290);
      const int32_t keep = trial.pick(0, count);
      for (int32_t i = 0; i < count; ++i) {
        rows.push_back({.position = first + i,
                        .slot = slot,
                        .lag = {i, i / 2, i / 3},
                        .block_lag = {-1, -2, -3}});
        if (drafts) kept_.push_back(i < keep ? 1 : 0);
      }
    }
  }

  Out<float> noise(Workbench& bench, std::string_view name, uint64_t count, float limit = 1) const {
    Random random = seed_.derive(name);
    return bench.upload(random_floats(random, count, limit));
  }
  Out<float> per_row(Workbench& bench, std::string_view name, uint64_t width) const {
    return noise(bench, name, rows.size() * width);
  }
  ops::Recurrence state(Workbench& bench, uint64_t slot_floats) const {
    return {noise(bench, "state", kStateSlots * slot_floats), slot_floats, bench.upload(kept_),
            replay};
  }
  std::string shape() const {
    return fmt::format("{} rows to position {}{}{}", rows.size(), rows.back().position,
                       kept_.empty() ? "" : ", some kept", replay ? ", replayed" : "");
  }

  ops::Pass pass;
  bool replay;
  std::vector<ops::Row> rows;

 private:
  Random seed_;
  std::vector<int32_t> kept_;
};

Status check_delta_net(const Trial& trial, Sizes sizes) {
  const Batch batch(trial, sizes);
  ops::DeltaNet shape{.pass = batch.pass, .key_heads = trial.pick(1, 2)};
  shape.value_heads = shape.key_heads * trial.pick(1, 3);
  shape.head_size = sizes == Sizes::chunk ? 128 : 32 << trial.pick(0, 2);
  shape.taps = sizes == Sizes::chunk ? 4 : trial.pick(2, 8);
  shape.grouped_heads = pick_flag(trial);
  shape.epsilon = 1e-6F;
  shape.gate_function = pick_flag(trial) ? ops::GateFunction::sigmoid : ops::GateFunction::silu;
  shape.history_offset = shape.value_heads * shape.head_size * shape.head_size;
  const Work work = [&](Workbench& bench) {
    ops::DeltaNet op = shape;
    op.rows = bench.upload(batch.rows);
    op.mixed = batch.per_row(bench, "mixed", op.channels());
    op.gates = batch.per_row(bench, "gates", op.value_heads * op.head_size);
    op.alpha = batch.per_row(bench, "alpha", op.value_heads);
    op.beta = batch.per_row(bench, "beta", op.value_heads);
    op.convolution = batch.noise(bench, "convolution", op.channels() * op.taps);
    op.decay_rate = bench.upload(std::vector{-0.1F, -0.5F, -0.01F, -1.0F, -0.2F, -0.05F});
    op.alpha_bias = batch.noise(bench, "bias", op.value_heads);
    op.gain = batch.noise(bench, "gain", op.head_size);
    op.output = batch.per_row(bench, "output", op.value_heads * op.head_size);
    op.state = batch.state(bench, op.history_offset + (op.taps - 1) * op.channels());
    op.scratch =
        bench.poisoned<std::byte>(ops::delta_net_scratch_bytes(op.rows.count, op.channels()));
    bench.run(op);
    return download_all(bench, {op.output, op.state.pool});
  };
  // Where q and k are nearly orthogonal, the first output is a small difference, then normalised.
  const bool halves = batch.pass == ops::Pass::prefill && shape.head_size == 128 && shape.taps == 4;
  return compare(trial, work, shape.head_size, halves ? 2 * kHalfTolerance : 10 * kTolerance,
                 batch.shape());
}

Status check_ngram_mix(const Trial& trial) {
  const Batch batch(trial);
  const int32_t width = 32 * trial.pick(1, 12);
  const ops::NgramMix shape{.streams = trial.pick(1, 4),
                            .width = width,
                            .taps = trial.pick(2, 4),
                            .dilation = trial.pick(1, 3),
                            .epsilon = 1e-6F,
                            .history_offset = static_cast<uint64_t>(width)};
  const int32_t channels = shape.streams * shape.width;
  const Work work = [&](Workbench& bench) {
    ops::NgramMix op = shape;
    op.rows = bench.upload(batch.rows);
    op.keys = batch.per_row(bench, "keys", channels);
    op.values = batch.per_row(bench, "values", op.width);
    op.key_gain = batch.noise(bench, "key gain", channels);
    op.query_gain = batch.noise(bench, "query gain", channels);
    op.convolution_gain = batch.noise(bench, "gain", channels);
    op.convolution = batch.noise(bench, "convolution", channels * op.taps);
    op.residual = batch.per_row(bench, "residual", channels);
    op.normed = batch.per_row(bench, "normed", channels);
    op.state = batch.state(bench, op.history_offset + (op.taps - 1) * op.dilation * channels);
    bench.run(op);
    return download_all(bench, {op.residual, op.normed, op.state.pool});
  };
  return compare(trial, work, shape.width, kTolerance, batch.shape());
}

Status check_join_previous(const Trial& trial) {
  const Batch batch(trial);
  const ops::JoinPrevious shape{
      .streams = trial.pick(1, 4), .width = 32 * trial.pick(1, 12), .history_offset = 64};
  const int32_t channels = shape.streams * shape.width;
  const Work work = [&](Workbench& bench) {
    ops::JoinPrevious op = shape;
    op.rows = bench.upload(batch.rows);
    op.embedded = batch.per_row(bench, "embedded", op.width);
    op.hidden = batch.per_row(bench, "hidden", channels);
    op.joined = batch.per_row(bench, "joined", 2 * channels);
    op.state = batch.state(bench, op.history_offset + channels);
    bench.run(op);
    return download_all(bench, {op.joined, op.state.pool});
  };
  return compare(trial, work, 32, 0, batch.shape());
}

// An F32 or F16 cache of block keys for 1,024 positions a slot, with its pages in reverse.
ops::BlockKeys block_keys(Workbench& bench, ops::BlockKeys blocks, Out<std::byte> pool) {
  std::vector<int32_t> pages(kStateSlots * 16);
  std::iota(pages.rbegin(), pages.rend(), 0);
  blocks.kv.pool = pool;
  blocks.kv.page_table = bench.upload(pages);
  blocks.kv.page_bytes = pool.count / pages.size();
  return blocks;
}

ops::BlockKeys pick_block_keys(const Trial& trial, ops::KvType type) {
  return {{.type = type,
           .pages_per_slot = 16,
           .page_tokens = 64,
           .kv_heads = 1,
           .head_size = 32 << trial.pick(0, 2)},
          2 << trial.pick(0, 3)};
}

Status check_index_blocks(const Trial& trial) {
  const Batch batch(trial);
  const ops::BlockKeys blocks = pick_block_keys(trial, ops::KvType::f32);
  const int32_t size = blocks.kv.head_size;
  const int32_t heads = trial.pick(1, 8);
  const Work work = [&](Workbench& bench) {
    const Out<float> pool =
        batch.noise(bench, "pool", kStateSlots * 1024 / blocks.block_tokens * size);
    const ops::IndexBlocks op{
        .rows = bench.upload(batch.rows),
        .queries = batch.per_row(bench, "queries", heads * size),
        .keys = batch.per_row(bench, "keys", size),
        .query_gain = batch.noise(bench, "query gain", size),
        .key_gain = batch.noise(bench, "key gain", size),
        .epsilon = 1e-6F,
        .heads = heads,
        .rope = {ops::RopePairing::halves, batch.noise(bench, "frequencies", size / 4)},
        .blocks = block_keys(bench, blocks, pool.bytes()),
        .state = batch.state(bench, (blocks.block_tokens - 1) * size)};
    bench.run(op);
    return download_all(bench, {op.queries, pool, op.state.pool});
  };
  return compare(trial, work, size, kTolerance, batch.shape());
}

// Small whole numbers make every score exact, and many of them tie.
Status check_select_blocks(const Trial& trial, Sizes sizes) {
  const Batch batch(trial, sizes);
  Random random = pick_random(trial);
  const bool halves = sizes == Sizes::chunk || pick_flag(trial);
  ops::BlockKeys blocks = pick_block_keys(trial, halves ? ops::KvType::f16 : ops::KvType::f32);
  if (sizes == Sizes::chunk) blocks.kv.head_size = 128;
  const int32_t heads = trial.pick(1, sizes == Sizes::chunk ? 4 : 8);
  const int32_t budget = trial.pick(1, 60);
  const int32_t most_blocks = 1024 / blocks.block_tokens;
  std::vector<float> queries(batch.rows.size() * heads * blocks.kv.head_size);
  std::vector<float> keys(kStateSlots * most_blocks * blocks.kv.head_size);
  for (float& value : queries) value = static_cast<float>(random.between(-2, 2));
  for (float& value : keys) value = static_cast<float>(random.between(-2, 2));
  std::vector<std::byte> pool(keys.size() * (halves ? 2 : 4));
  quant::quantize(halves ? TensorType::f16 : TensorType::f32, keys, pool);
  const Work work = [&](Workbench& bench) {
    const ops::SelectBlocks op{batch.pass,
                               bench.upload(batch.rows),
                               bench.upload(queries),
                               heads,
                               block_keys(bench, blocks, bench.upload(pool)),
                               budget,
                               bench.poisoned<int32_t>(batch.rows.size() * budget),
                               bench.poisoned<std::byte>(ops::select_blocks_scratch_bytes(
                                   batch.rows.size(), most_blocks))};
    bench.run(op);
    const std::vector<int32_t> selected = bench.download(op.selected);
    return std::vector<float>(selected.begin(), selected.end());
  };
  return compare(trial, work, budget, 0, batch.shape());
}

Status check_hyper_read(const Trial& trial, Sizes sizes) {
  const Batch batch(trial, sizes);
  Random random = pick_random(trial);
  const auto rows = static_cast<int32_t>(batch.rows.size());
  const int32_t streams = sizes == Sizes::chunk ? 4 : trial.pick(1, ops::kMaxStreams);
  const int32_t width = (pick_flag(trial) ? 64 : 32) * trial.pick(1, 6);
  const int32_t columns = streams * width;
  const int32_t rank = 32 * trial.pick(1, 10);
  // As often as not, one of the types that published files have here.
  const auto pick_matrix = [&](int32_t height, int32_t length) {
    constexpr TensorType kCommon[] = {TensorType::bf16, TensorType::f32, TensorType::q8_0};
    const TensorType type = pick_flag(trial) ? pick_type(trial, length) : kCommon[trial.pick(0, 2)];
    return HostMatrix::random(random, type, height, length);
  };
  const HostMatrix down = pick_matrix(rank, columns);
  const HostMatrix up = pick_matrix(columns, rank);
  const HostMatrix inject = pick_matrix(trial.pick(0, 3) > 0 ? streams : 0, columns);
  const int32_t update_parts = trial.pick(0, 2);
  const Work work = [&](Workbench& bench) {
    const ops::HyperRead op{
        batch.pass,
        {rows, streams, width, batch.per_row(bench, "residual", columns),
         batch.per_row(bench, "branch", update_parts > 0 ? width : 0),
         batch.per_row(bench, "weights", update_parts > 1 ? streams : 0)},
        batch.noise(bench, "gain", columns),
        1e-6F,
        down.upload(bench),
        up.upload(bench),
        inject.upload(bench),
        bench.poisoned<float>(rows * width),
        bench.poisoned<float>(rows * inject.rows),
        bench.poisoned<std::byte>(ops::hyper_read_scratch_bytes(rows, columns, rank))};
    bench.run(op);
    bench.run(op.update);
    std::vector<float> results = download_all(bench, {op.output, op.update.residual, op.weights});
    results.resize((results.size() + width - 1) / width * width);
    return results;
  };
  const bool rounded = is_quantized(down.type) || is_quantized(up.type) ||
                       is_quantized(inject.type) || batch.pass == ops::Pass::prefill;
  return compare(
      trial, work, width, rounded ? kHalfTolerance : kTolerance,
      fmt::format("{} rows of {} x {}, rank {}, {}, {} and {}", rows, streams, width, rank,
                  info_of(down.type).name, info_of(up.type).name, info_of(inject.type).name));
}

}  // namespace

void add_hybrid_checks(std::vector<Check>& checks) {
  const auto add_both = [&](const std::string& name, Status (*check)(const Trial&, Sizes)) {
    checks.push_back({name, [=](const Trial& trial) { return check(trial, Sizes::any); }});
    checks.push_back(
        {name + "_chunk", [=](const Trial& trial) { return check(trial, Sizes::chunk); }});
  };
  add_both("delta_net", check_delta_net);
  checks.push_back({"ngram_mix", check_ngram_mix});
  checks.push_back({"join_previous", check_join_previous});
  checks.push_back({"index_blocks", check_index_blocks});
  add_both("select_blocks", check_select_blocks);
  add_both("hyper_read", check_hyper_read);
}

}  // namespace varve::kernel_checks
