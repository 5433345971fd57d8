#include <algorithm>
#include <cmath>

#include "engine/seam/kernel_checks/support.h"

namespace varve::kernel_checks {
namespace {

// Decode differs from the reference in the order of its F32 sums. Prefill may round weights, their
// scales and activations to F16, each by up to 2^-11.
constexpr double kDecodeTolerance = 2e-5;
constexpr double kPrefillTolerance = 5e-3;

int32_t pick_columns(const Trial& trial, TensorType type, int32_t most) {
  const int32_t grain = is_quantized(type)     ? info_of(type).block_weights
                        : trial.pick(0, 3) < 3 ? 8
                                               : 1;
  return grain * trial.pick(1, most / grain);
}

// Rounding these to int8 loses nothing, so devices that do it and devices that do not agree.
// A row's values reach 2^magnitude, which may be far outside the range of F16.
std::vector<float> roundable_rows(Random& random, int32_t rows, int32_t columns,
                                  int32_t most_magnitude) {
  std::vector<float> values;
  for (int32_t row = 0; row < rows; ++row) {
    const auto magnitude = static_cast<int>(random.between(-most_magnitude, most_magnitude));
    float step = 0;
    for (int32_t i = 0; i < columns; ++i) {
      if (i % 32 == 0) step = std::ldexp(1.0F, magnitude - 6 - static_cast<int>(random.below(3)));
      values.push_back(step * static_cast<float>(i % 32 == 0 ? 127 : random.between(-127, 127)));
    }
  }
  return values;
}

struct ProductCase {
  ops::Pass pass = ops::Pass::decode;
  int32_t rows = 0;
  int32_t columns = 0;
  bool gated = false;
  bool accumulate = false;
  std::vector<HostMatrix> matrices;
  std::vector<float> input;

  int32_t width() const {
    int32_t sum = 0;
    for (const HostMatrix& matrix : matrices) sum += matrix.rows;
    return gated ? sum / 2 : sum;
  }

  std::string shape() const {
    std::string text = fmt::format("{} rows of {}{}{} times", rows, columns, gated ? ", gated" : "",
                                   accumulate ? ", accumulating" : "");
    for (const HostMatrix& m : matrices)
      text += fmt::format(" {} {}", m.rows, info_of(m.type).name);
    return text;
  }

  // Each row has the results of all matrices, one after the other.
  std::vector<float> run(Workbench& bench, int32_t first, int32_t count) const {
    const In<float> own = bench.upload(
        std::vector(input.begin() + first * columns, input.begin() + (first + count) * columns));
    const auto scratch = bench.poisoned<std::byte>(ops::matmul_scratch_bytes(count, columns));
    if (gated) {
      const Out<float> output = bench.poisoned<float>(count * width());
      bench.run(ops::GatedMatMul{pass, count, own, matrices[0].upload(bench),
                                 matrices[1].upload(bench), output, scratch});
      return bench.download(output);
    }
    ops::MatMul op{
        .pass = pass, .rows = count, .input = own, .accumulate = accumulate, .scratch = scratch};
    for (const HostMatrix& matrix : matrices) {
      const std::vector<float> before(count * matrix.rows, accumulate ? 0.5F : NAN);
      op.products[op.product_count++] = {matrix.upload(bench), bench.upload(before)};
    }
    bench.run(op);
    std::vector<float> results(count * width());
    int32_t offset = 0;
    for (const ops::Product& product : std::span(op.products, op.product_count)) {
      const std::vector<float> part = bench.download(product.output);
      const int32_t length = product.weights.rows;
      for (size_t i = 0; i < part.size(); ++i) {
        results[i / length * width() + offset + i % length] = part[i];
      }
      offset += length;
    }
    return results;
  }
};

ProductCase pick_product(const Trial& trial, TensorType type, ops::Pass pass) {
  Random random = pick_random(trial);
  const bool decode = pass == ops::Pass::decode;
  ProductCase c{.pass = pass};
  c.rows = decode ? trial.pick(1, pick_flag(trial) ? ops::kMaxDecodeRows : 9) : trial.pick(1, 520);
  c.gated = pick_flag(trial);
  c.accumulate = !c.gated && pick_flag(trial);
  const int32_t count = c.gated ? 2 : trial.pick(1, ops::MatMul::kMaxProducts);
  std::vector<TensorType> types(count, type);
  for (int32_t i = 1; i < count; ++i) types[i] = pick_flag(trial) ? pick_type(trial) : type;
  std::swap(types[0], types[trial.pick(0, count - 1)]);
  const TensorType coarsest =
      std::ranges::max(types, {}, [](TensorType one) { return info_of(one).block_weights; });
  const int32_t most_columns = decode && c.rows < 10 ? 13000 : c.rows < 280 ? 1100 : 512;
  c.columns = pick_columns(trial, coarsest, most_columns);
  for (int32_t i = 0; i < count; ++i) {
    const bool second_of_gated = c.gated && i == 1;
    const int32_t rows = second_of_gated ? c.matrices[0].rows
                                         : 2 * trial.pick(16, 160 / count) + trial.pick(0, 7) / 7;
    c.matrices.push_back(HostMatrix::random(random, types[i], rows, c.columns));
  }
  c.input = decode ? random_floats(random, c.rows * c.columns, 2)
                   : roundable_rows(random, c.rows, c.columns, c.gated ? 1 : 24);
  return c;
}

Status compare_prefill(const Trial& trial, const ProductCase& c) {
  const Work work = [&](Workbench& bench) { return c.run(bench, 0, c.rows); };
  return compare(trial, work, c.width(), kPrefillTolerance, c.shape());
}

Status check_product(const Trial& trial, TensorType type, ops::Pass pass) {
  const ProductCase c = pick_product(trial, type, pass);
  if (pass == ops::Pass::prefill) return compare_prefill(trial, c);
  const Work batch = [&](Workbench& bench) { return c.run(bench, 0, c.rows); };
  VARVE_TRY(compare(trial, batch, c.width(), kDecodeTolerance, c.shape()));
  const int32_t row = trial.pick(0, c.rows - 1);
  const Work alone = [&](Workbench& bench) { return c.run(bench, row, 1); };
  return expect_same_alone(trial, batch, alone, row, c.shape());
}

// Fifty tiles, so that a card of up to 199 multiprocessors unpacks the weights once, as it does in
// a long prompt, and does not cut them into slices.
Status check_wide_product(const Trial& trial, TensorType type) {
  Random random = pick_random(trial);
  ProductCase c{.pass = ops::Pass::prefill, .rows = trial.pick(513, 530)};
  const TensorType other = pick_flag(trial) ? pick_type(trial) : type;
  const int32_t grain = std::max({8, info_of(type).block_weights, info_of(other).block_weights});
  c.columns = grain * trial.pick(256 / grain, 512 / grain);
  c.gated = pick_flag(trial);
  c.accumulate = !c.gated && pick_flag(trial);
  const int32_t rows = 2 * trial.pick(289, 320) - (c.gated ? trial.pick(0, 3) / 3 : 0);
  for (const TensorType own : {type, other})
    c.matrices.push_back(HostMatrix::random(random, own, rows, c.columns));
  c.input = roundable_rows(random, c.rows, c.columns, c.gated ? 1 : 24);
  return compare_prefill(trial, c);
}

// Too many rows of weights for the scratch to hold them all unpacked.
Status check_long_product(const Trial& trial) {
  Random random = pick_random(trial);
  ProductCase c{.pass = ops::Pass::prefill, .rows = trial.pick(1100, 1150), .columns = 8};
  for (const int32_t rows : {2 * trial.pick(5400, 5500), 2 * trial.pick(500, 600)}) {
    c.matrices.push_back(HostMatrix::random(random, TensorType::bf16, rows, c.columns));
  }
  c.input = random_floats(random, c.rows * c.columns);
  return compare_prefill(trial, c);
}

Status check_embed(const Trial& trial) {
  Random random = pick_random(trial);
  for (const TensorTypeInfo& info : kTensorTypes) {
    const auto table =
        HostMatrix::random(random, info.type, 9, pick_columns(trial, info.type, 2600));
    std::vector<ops::Row> rows(trial.pick(1, 5));
    for (ops::Row& row : rows) row.token = static_cast<int32_t>(random.below(table.rows));
    const float scale = pick_flag(trial) ? 54.5F : 1;
    const Work work = [&](Workbench& bench) {
      const Out<float> output = bench.poisoned<float>(rows.size() * table.columns);
      bench.run(ops::Embed{table.upload(bench), bench.upload(rows), output, scale});
      return bench.download(output);
    };
    VARVE_TRY(compare(trial, work, table.columns, 0, info.name));
  }
  return {};
}

Status check_rms_norm(const Trial& trial) {
  Random random = pick_random(trial);
  const int32_t width = trial.pick(1, pick_flag(trial) ? 10240 : 300);
  const std::vector<float> gain = random_floats(random, width * trial.pick(1, 4));
  const std::vector<float> values = random_floats(random, gain.size() * trial.pick(1, 9), 1000);
  const bool in_place = pick_flag(trial);
  const Work work = [&](Workbench& bench) {
    const Out<float> input = bench.upload(values);
    const Out<float> output = in_place ? input : bench.poisoned<float>(values.size());
    bench.run(ops::RmsNorm{input, bench.upload(gain), output, width, 1e-6F});
    return bench.download(output);
  };
  return compare(trial, work, width, kDecodeTolerance, fmt::format("width {}", width));
}

}  // namespace

void add_dense_checks(std::vector<Check>& checks) {
  checks.push_back({"embed", check_embed});
  checks.push_back({"rms_norm", check_rms_norm});
  checks.push_back({"matmul_prefill_panels", check_long_product});
  for (const TensorTypeInfo& info : kTensorTypes) {
    for (const ops::Pass pass : {ops::Pass::decode, ops::Pass::prefill}) {
      checks.push_back(
          {fmt::format("matmul_{}_{}", pass == ops::Pass::decode ? "decode" : "prefill", info.name),
           [=](const Trial& trial) { return check_product(trial, info.type, pass); }});
    }
    checks.push_back({fmt::format("matmul_wide_{}", info.name),
                      [=](const Trial& trial) { return check_wide_product(trial, info.type); }});
  }
}

}  // namespace varve::kernel_checks
