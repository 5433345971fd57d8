#pragma once

#include <span>

#include "engine/seam/kernel_checks/kernel_checks.h"
#include "engine/seam/kernel_checks/workbench.h"
#include "engine/seam/random.h"

// What checks are written with.
namespace varve::kernel_checks {

void add_dense_checks(std::vector<Check>& checks);
void add_attention_checks(std::vector<Check>& checks);
void add_hybrid_checks(std::vector<Check>& checks);
void add_vision_checks(std::vector<Check>& checks);
void add_expert_checks(std::vector<Check>& checks);
void add_step_checks(std::vector<Check>& checks);
void add_sampling_checks(std::vector<Check>& checks);

inline Random pick_random(const Trial& trial) { return Random(trial.pick(0, 1 << 30)); }
inline bool pick_flag(const Trial& trial) { return trial.pick(0, 1) == 1; }

// Any type whose blocks fill a row of `columns`.
TensorType pick_type(const Trial& trial, int32_t columns = 256);

// Uniform between -limit and limit.
std::vector<float> random_floats(Random& random, uint64_t count, float limit = 1);

struct HostMatrix {
  TensorType type = TensorType::f32;
  int32_t rows = 0;
  int32_t columns = 0;
  std::vector<std::byte> bytes;
  // Half of them lie behind a few rows of another matrix, as the second part of a merged tensor
  // does.
  int32_t rows_before = 0;

  // Its products with values near 1 are near 1.
  static HostMatrix random(Random& random, TensorType type, int32_t rows, int32_t columns);
  ops::Matrix upload(Workbench& bench) const;
  // As `count` matrices, one under the other.
  ops::MatrixStack upload_stack(Workbench& bench, int32_t count) const;
};

// Gives the same work to a device that it is handed, and returns the results.
using Work = std::function<std::vector<float>(Workbench&)>;

std::vector<float> download_all(Workbench& bench, std::initializer_list<Out<float>> regions);

Result<std::vector<float>> run_on(Device& device, const Trial& trial, const Work& work);

// In every run of `width` values, the error's length is at most `tolerance` times the expected
// values'. NaN never passes.
Status expect_close(std::span<const float> actual, std::span<const float> expected, uint64_t width,
                    double tolerance);
// The subject's results against the reference's. `shape` describes the case.
Status compare(const Trial& trial, const Work& work, uint64_t width, double tolerance,
               std::string_view shape);
// Row `row` of what `batch` gives on the subject has the bits that `alone` gives there.
Status expect_same_alone(const Trial& trial, const Work& batch, const Work& alone, int32_t row,
                         std::string_view shape);

}  // namespace varve::kernel_checks
