// What only the sizes and the graphs of a real decode step bring out.
#include <array>
#include <numeric>

#include "engine/seam/kernel_checks/support.h"

namespace varve::kernel_checks {
namespace {

// Rows `first` to `first + count - 1` of the `rows` that `values` holds.
std::vector<float> rows_of(const std::vector<float>& values, int32_t rows, int32_t first,
                           int32_t count) {
  const auto width = static_cast<int64_t>(values.size() / rows);
  return {values.begin() + first * width, values.begin() + (first + count) * width};
}

// The feed-forward half of a layer, with its flags: all the runs that a GPU fuses.
class HalfLayer {
 public:
  explicit HalfLayer(const Trial& trial)
      : rows(trial.pick(1, pick_flag(trial) ? 20 : 2)),
        width_(256 * trial.pick(1, 10)),
        rank_(32 * trial.pick(1, 10)),
        hidden_(64 * trial.pick(1, 4)),
        has_shared_(trial.pick(0, 2) < 2),
        experts_place_(trial.pick(0, 3)) {
    Random random = pick_random(trial);
    // Half of them have the type that is usual in their place.
    const auto add = [&](TensorType usual, int32_t height, int32_t columns) {
      const TensorType type = pick_flag(trial) ? pick_type(trial, columns) : usual;
      return HostMatrix::random(random, type, height, columns);
    };
    const int32_t columns = kStreams * width_;
    const TensorType mixing = pick_flag(trial) ? TensorType::q8_0 : TensorType::bf16;
    down_ = add(mixing, rank_, columns);
    up_ = add(mixing, columns, rank_);
    inject_ = add(pick_flag(trial) ? TensorType::f32 : TensorType::bf16, kStreams, columns);
    router_ = add(TensorType::bf16, kExperts, width_);
    for (HostMatrix& matrix : shared_input_) matrix = add(TensorType::q3_k, hidden_, width_);
    shared_output_ = add(TensorType::iq4_nl, width_, hidden_);
    for (HostMatrix& all : routed_input_) all = add(TensorType::q2_0, kExperts * hidden_, width_);
    routed_output_ = add(TensorType::q2_0, kExperts * width_, hidden_);
    gain_ = random_floats(random, columns);
    residual_ = random_floats(random, rows * columns);
    branch_ = random_floats(random, rows * width_);
    weights_ = random_floats(random, rows * kStreams);
    shared_gate_ = random_floats(random, rows);
  }

  enum class Way { read_only, apart, as_graph };

  // For each row, what the operations write; or only the hyper-connection's output.
  std::vector<float> run(Workbench& bench, Way way, int32_t first, int32_t count) const {
    const auto own = [&](const std::vector<float>& values) {
      return bench.upload(rows_of(values, rows, first, count));
    };
    const auto room = [&](int32_t each) { return bench.poisoned<float>(count * each); };
    const auto scratch =
        bench.poisoned<std::byte>(ops::hyper_read_scratch_bytes(count, down_.columns, rank_) +
                                  ops::experts_scratch_bytes(count, kUsed, width_, hidden_));
    const ops::HyperRead read{
        ops::Pass::decode,
        {count, kStreams, width_, own(residual_), own(branch_), own(weights_)},
        bench.upload(gain_),
        1e-6F,
        down_.upload(bench),
        up_.upload(bench),
        inject_.upload(bench),
        room(width_),
        room(kStreams),
        scratch};
    if (way == Way::read_only) {
      bench.run(read);
      return bench.download(read.output);
    }

    const auto product = [&](In<float> input, const HostMatrix& matrix) {
      return ops::MatMul{.rows = count,
                         .input = input,
                         .products = {{matrix.upload(bench), room(matrix.rows)}},
                         .product_count = 1,
                         .scratch = scratch};
    };
    const ops::MatMul router = product(read.output, router_);
    const ops::Route route{count,
                           kExperts,
                           kUsed,
                           router.products[0].output,
                           bench.poisoned<ops::Choice>(count * kUsed),
                           bench.poisoned<ops::ExpertGroup>(std::min(kExperts, count * kUsed)),
                           bench.poisoned<int32_t>(count * kUsed)};
    const ops::GatedMatMul gated{ops::Pass::decode,
                                 count,
                                 read.output,
                                 shared_input_[0].upload(bench),
                                 shared_input_[1].upload(bench),
                                 room(hidden_),
                                 scratch};
    const ops::MatMul shared = product(gated.output, shared_output_);
    const ops::Experts experts{.rows = count,
                               .used = kUsed,
                               .input = read.output,
                               .groups = route.groups,
                               .members = route.members,
                               .expert_count = kExperts,
                               .gate = routed_input_[0].upload_stack(bench, kExperts),
                               .up = routed_input_[1].upload_stack(bench, kExperts),
                               .down = routed_output_.upload_stack(bench, kExperts),
                               .outputs = room(kUsed * width_),
                               .scratch = scratch};
    const ops::MatMul further = product(read.output, router_);
    const ops::CombineExperts combine{count,
                                      kUsed,
                                      width_,
                                      route.choices,
                                      experts.outputs,
                                      {},
                                      has_shared_ ? shared.products[0].output : Out<float>(),
                                      has_shared_ ? own(shared_gate_) : Out<float>(),
                                      room(width_)};

    const ops::RmsNorm norm{combine.output, read.gain.first(width_), room(width_), width_, 1e-6F};

    std::array<Flag, 6> flags;
    for (Flag& flag : flags) flag = bench.new_flag(0);
    const auto raise = [&](uint32_t i) { return Operation{ops::RaiseFlag{flags[i], i + 1}}; };
    std::vector<Operation> middle = {{further}};
    if (has_shared_) middle.insert(middle.begin(), {{gated}, {shared}});
    middle.insert(middle.begin() + std::min<int64_t>(experts_place_, std::ssize(middle)),
                  {experts});
    std::vector<Operation> operations = {raise(0), {read}, raise(1), {router}, {route}, raise(2)};
    operations.insert(operations.end(), middle.begin(), middle.end());
    operations.insert(
        operations.end(),
        {raise(3), {ops::AwaitFlag{flags[3], 4, 5s}}, {combine}, raise(4), {norm}, raise(5)});
    const size_t length = way == Way::as_graph ? operations.size() : 1;
    for (size_t at = 0; at < operations.size(); at += length) {
      bench.run_as_graph(std::span(operations).subspan(at, length));
    }

    std::vector<std::vector<float>> parts;
    for (const Out<float> part : {read.update.residual, read.weights, further.products[0].output,
                                  combine.output, norm.output}) {
      parts.push_back(bench.download(part));
    }
    std::vector<float> results;
    for (int32_t row = 0; row < count; ++row) {
      for (const Flag flag : flags) results.push_back(static_cast<float>(bench.read(flag)));
      for (const std::vector<float>& part : parts) {
        const std::vector<float> values = rows_of(part, count, row, 1);
        results.insert(results.end(), values.begin(), values.end());
      }
    }
    return results;
  }

  int32_t width() const { return width_; }
  // Against quantised weights, only the reference is sure to round the read's activations to int8.
  double read_tolerance() const {
    return is_quantized(down_.type) || is_quantized(up_.type) ? 5e-3 : 1e-4;
  }
  std::string shape() const {
    std::string text =
        fmt::format("{} rows of {}{},", rows, width_, has_shared_ ? "" : ", no shared expert");
    for (const HostMatrix* matrix :
         {&down_, &up_, &inject_, &router_, &shared_input_[0], &shared_input_[1], &shared_output_,
          &routed_input_[0], &routed_input_[1], &routed_output_}) {
      text += fmt::format(" {}", info_of(matrix->type).name);
    }
    return text;
  }

  int32_t rows;

 private:
  static constexpr int32_t kStreams = 4;
  static constexpr int32_t kExperts = 6;
  static constexpr int32_t kUsed = 3;

  int32_t width_, rank_, hidden_;
  bool has_shared_;
  int32_t experts_place_;  // among the products beside them
  HostMatrix down_, up_, inject_, router_;
  HostMatrix shared_input_[2], shared_output_, routed_input_[2], routed_output_;
  std::vector<float> gain_, residual_, branch_, weights_, shared_gate_;
};

Status check_fusion(const Trial& trial) {
  using enum HalfLayer::Way;
  const HalfLayer layer(trial);
  const auto work = [&](HalfLayer::Way way, int32_t first, int32_t count) -> Work {
    return [=, &layer](Workbench& bench) { return layer.run(bench, way, first, count); };
  };
  const std::string shape = layer.shape();
  VARVE_TRY(
      compare(trial, work(read_only, 0, layer.rows), layer.width(), layer.read_tolerance(), shape));
  const Work fused = work(as_graph, 0, layer.rows);
  VARVE_TRY(expect_same_alone(trial, fused, work(apart, 0, layer.rows), 0, shape + ", unfused"));
  const int32_t row = trial.pick(0, layer.rows - 1);
  return expect_same_alone(trial, fused, work(as_graph, row, 1), row, shape);
}

// So many rows that a GPU's blocks take several turns, or come in many waves.
Status check_tall_product(const Trial& trial) {
  Random random = pick_random(trial);
  const int32_t rows = trial.pick(1, 2);
  const int32_t columns = 256 * trial.pick(1, 2);
  const HostMatrix tall =
      HostMatrix::random(random, TensorType::q5_k, trial.pick(8000, 24000), columns);
  const HostMatrix other =
      HostMatrix::random(random, TensorType::bf16, trial.pick(50, 900), columns);
  const std::vector<float> input = random_floats(random, rows * columns, 2);
  const Work work = [&](Workbench& bench) {
    const ops::MatMul op{
        .rows = rows,
        .input = bench.upload(input),
        .products = {{tall.upload(bench), bench.poisoned<float>(rows * tall.rows)},
                     {other.upload(bench), bench.poisoned<float>(rows * other.rows)}},
        .product_count = 2,
        .scratch = bench.poisoned<std::byte>(ops::matmul_scratch_bytes(rows, columns))};
    bench.run(op);
    return download_all(bench, {op.products[0].output, op.products[1].output});
  };
  return compare(
      trial, work, rows * (tall.rows + other.rows), 2e-5,
      fmt::format("{} rows of {} times {} and {}", rows, columns, tall.rows, other.rows));
}

// Among tens of thousands of blocks. Whole numbers make every score exact, and the smaller they
// are, the more scores tie.
Status check_long_selection(const Trial& trial) {
  constexpr int32_t kSize = 32;
  constexpr int32_t kHeads = 4;
  constexpr int32_t kBudget = 512;
  constexpr int32_t kPageBlocks = 16;
  Random random = pick_random(trial);
  const int32_t pages = trial.pick(33, 2100);
  const int32_t largest = 1 << trial.pick(0, 8);
  std::vector<float> queries(kHeads * kSize);
  std::vector<float> keys(pages * kPageBlocks * kSize);
  for (float& value : queries) value = static_cast<float>(random.between(-largest, largest));
  for (float& value : keys) value = static_cast<float>(random.between(-largest, largest));
  std::vector<int32_t> page_table(pages);
  std::iota(page_table.rbegin(), page_table.rend(), 0);
  const std::vector<ops::Row> rows = {{.position = pages * 64 - trial.pick(1, 60)}};
  const Work work = [&](Workbench& bench) {
    const ops::KvLayer kv{.type = ops::KvType::f32,
                          .pool = bench.upload(keys).bytes(),
                          .page_table = bench.upload(page_table),
                          .page_bytes = sizeof(float) * kPageBlocks * kSize,
                          .pages_per_slot = pages,
                          .page_tokens = 64,
                          .kv_heads = 1,
                          .head_size = kSize};
    const ops::SelectBlocks op{
        ops::Pass::decode,
        bench.upload(rows),
        bench.upload(queries),
        kHeads,
        {kv, 64 / kPageBlocks},
        kBudget,
        bench.poisoned<int32_t>(kBudget),
        bench.poisoned<std::byte>(ops::select_blocks_scratch_bytes(1, pages * kPageBlocks))};
    bench.run(op);
    const std::vector<int32_t> selected = bench.download(op.selected);
    return std::vector<float>(selected.begin(), selected.end());
  };
  return compare(trial, work, kBudget, 0, fmt::format("position {}", rows[0].position));
}

}  // namespace

void add_step_checks(std::vector<Check>& checks) {
  checks.push_back({"fusion", check_fusion});
  checks.push_back({"tall_product", check_tall_product});
  checks.push_back({"long_selection", check_long_selection});
}

}  // namespace varve::kernel_checks
