#include "engine/seam/kernel_checks/support.h"

#include <cmath>

#include "kernels/quant/convert.h"

namespace varve::kernel_checks {

std::vector<Check> all_checks() {
  std::vector<Check> checks;
  add_dense_checks(checks);
  add_attention_checks(checks);
  add_hybrid_checks(checks);
  add_vision_checks(checks);
  add_expert_checks(checks);
  add_step_checks(checks);
  add_sampling_checks(checks);
  return checks;
}

TensorType pick_type(const Trial& trial, int32_t columns) {
  std::vector<TensorType> fitting;
  for (const TensorTypeInfo& info : kTensorTypes) {
    if (columns % info.block_weights == 0) fitting.push_back(info.type);
  }
  return fitting[trial.pick(0, static_cast<int32_t>(fitting.size()) - 1)];
}

std::vector<float> random_floats(Random& random, uint64_t count, float limit) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(2 * random.unit() - 1) * limit;
  return values;
}

HostMatrix HostMatrix::random(Random& random, TensorType type, int32_t rows, int32_t columns) {
  HostMatrix matrix{type, rows, columns, std::vector<std::byte>(rows * row_bytes(type, columns))};
  quant::fill_random(type, random.next(), 1 / std::sqrt(static_cast<float>(columns)), matrix.bytes);
  if (random.chance(0.5)) matrix.rows_before = static_cast<int32_t>(random.between(1, 5));
  return matrix;
}

ops::Matrix HostMatrix::upload(Workbench& bench) const {
  const uint64_t before = rows_before * row_bytes(type, columns);
  std::vector<std::byte> tensor(before, std::byte{0xFF});
  tensor.insert(tensor.end(), bytes.begin(), bytes.end());
  const In<std::byte> all = bench.upload(tensor);
  return {type, rows, columns, all.empty() ? all : all.slice(before, bytes.size())};
}

ops::MatrixStack HostMatrix::upload_stack(Workbench& bench, int32_t count) const {
  const uint64_t each = bytes.size() / count;
  return {type, rows / count, columns, each, each, upload(bench).data};
}

std::vector<float> download_all(Workbench& bench, std::initializer_list<Out<float>> regions) {
  std::vector<float> all;
  for (const Out<float> region : regions) {
    const std::vector<float> values = bench.download(region);
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

Result<std::vector<float>> run_on(Device& device, const Trial& trial, const Work& work) {
  Workbench bench(device, trial.deadline);
  std::vector<float> results = work(bench);
  VARVE_TRY(bench.status());
  return results;
}

Status expect_close(std::span<const float> actual, std::span<const float> expected, uint64_t width,
                    double tolerance) {
  VARVE_CHECK(actual.size() == expected.size() && !actual.empty());
  for (uint64_t first = 0; first < actual.size(); first += width) {
    const auto error_at = [&](uint64_t i) { return std::abs(double{actual[i]} - expected[i]); };
    double errors = 0;
    double squares = 0;
    uint64_t worst = first;
    for (uint64_t i = first; i < first + width; ++i) {
      errors += error_at(i) * error_at(i);
      squares += double{expected[i]} * expected[i];
      if (std::isnan(error_at(i)) || error_at(i) > error_at(worst)) worst = i;
    }
    if (errors <= tolerance * tolerance * squares) continue;
    return make_error(ErrorCode::internal,
                      "row {} is off by {:.2g} (allowed: {}); value {} is {}, not {}",
                      first / width, std::sqrt(errors / squares), tolerance, worst - first,
                      actual[worst], expected[worst]);
  }
  return {};
}

Status compare(const Trial& trial, const Work& work, uint64_t width, double tolerance,
               std::string_view shape) {
  VARVE_ASSIGN(const auto expected, run_on(trial.reference, trial, work));
  const auto actual = run_on(trial.subject, trial, work);
  const Status status =
      actual.ok() ? expect_close(*actual, expected, width, tolerance) : actual.status();
  return status.ok() ? status : status.error().within(shape);
}

Status expect_same_alone(const Trial& trial, const Work& batch, const Work& alone, int32_t row,
                         std::string_view shape) {
  VARVE_ASSIGN(const auto together, run_on(trial.subject, trial, batch));
  VARVE_ASSIGN(const auto single, run_on(trial.subject, trial, alone));
  const Status status = expect_close(
      std::span(together).subspan(row * single.size(), single.size()), single, single.size(), 0);
  if (status.ok()) return {};
  return status.error().within(fmt::format("{}: row {} differs when alone", shape, row));
}

}  // namespace varve::kernel_checks
