#include "engine/seam/kernel_checks/support.h"

namespace varve::kernel_checks {
namespace {

ops::PatchGrid pick_grid(const Trial& trial) {
  return {2 * trial.pick(1, 8), 2 * trial.pick(1, 8)};
}

Status check_patch_embedding(const Trial& trial) {
  const ops::PatchGrid grid = pick_grid(trial);
  const int32_t side = 4 * trial.pick(1, 4);
  const int32_t width = 3 * side * side;
  const int32_t table_side = trial.pick(1, 6);
  Random random = pick_random(trial);
  std::vector<uint8_t> pixels(static_cast<size_t>(grid.count()) * width);
  for (uint8_t& byte : pixels) byte = static_cast<uint8_t>(random.below(256));
  const std::vector<float> table = random_floats(random, table_side * table_side * width);
  const Work work = [&](Workbench& bench) {
    const Out<float> values = bench.poisoned<float>(pixels.size());
    bench.run(ops::CutPatches{
        grid, side, bench.upload(pixels), {0.01F, 0.02F, 0.03F}, {-1, -2, -3}, values});
    bench.run(ops::AddPatchPositions{grid, table_side, width, bench.upload(table), values});
    return bench.download(values);
  };
  return compare(trial, work, width, 1e-6,
                 fmt::format("{} x {} patches of {}", grid.rows, grid.columns, side));
}

Status check_layer_norm_and_bias(const Trial& trial) {
  const int32_t rows = trial.pick(1, 9);
  const int32_t width = 16 * trial.pick(1, 80);
  const auto activation = static_cast<ops::Activation>(trial.pick(0, 2));
  Random random = pick_random(trial);
  const std::vector<float> input = random_floats(random, rows * width);
  const std::vector<float> gain = random_floats(random, width, 3);
  const std::vector<float> bias = random_floats(random, width);
  const Work work = [&](Workbench& bench) {
    const Out<float> output = bench.poisoned<float>(input.size());
    bench.run(
        ops::LayerNorm{bench.upload(input), bench.upload(gain), bench.upload(bias), output, 1e-6F});
    bench.run(ops::AddBias{output, bench.upload(bias), activation});
    return bench.download(output);
  };
  return compare(trial, work, width, 1e-5, fmt::format("{} rows of {}", rows, width));
}

Status check_patch_attention(const Trial& trial) {
  const ops::PatchHeads shape{pick_grid(trial), trial.pick(1, 3),
                              4 * trial.pick(1, ops::kMaxPatchHeadSize / 4)};
  const int32_t patches = shape.grid.count();
  const int32_t width = shape.heads * shape.size;
  const int32_t first = trial.pick(0, patches - 1);
  Random random = pick_random(trial);
  const std::vector<float> input = random_floats(random, patches * 3 * width, 3);
  const std::vector<float> bias = random_floats(random, 3 * width);
  const std::vector<float> frequencies = random_floats(random, shape.size / 4);
  const Work work = [&](Workbench& bench) {
    const Out<float> by_head = bench.poisoned<float>(shape.floats());
    const Out<float> output = bench.poisoned<float>((patches - first) * width);
    bench.run(ops::TurnPatches{shape, bench.upload(input), bench.upload(bias),
                               bench.upload(frequencies), by_head});
    bench.run(ops::PatchAttention{shape, by_head, first, patches - first, output});
    return bench.download(output);
  };
  return compare(trial, work, width, 1e-4,
                 fmt::format("{} of {} patches, {} heads of {}", patches - first, patches,
                             shape.heads, shape.size));
}

}  // namespace

void add_vision_checks(std::vector<Check>& checks) {
  checks.push_back({"patch_embedding", check_patch_embedding});
  checks.push_back({"layer_norm_and_bias", check_layer_norm_and_bias});
  checks.push_back({"patch_attention", check_patch_attention});
}

}  // namespace varve::kernel_checks
