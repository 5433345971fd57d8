#include "server/command/measure_profile.h"

#include <algorithm>

#include "engine/seam/hardware/limits.h"
#include "engine/seam/hardware/timer.h"

namespace varve {
namespace {

constexpr Label kLabel{"probe"};
constexpr double kAssumedDiskGbS = 2;

// To three digits, which is more than a second measurement repeats.
double rounded(double value) { return std::stod(fmt::format("{:.3g}", std::max(value, 0.001))); }

uint64_t used_mib(const MemoryReading& memory) {
  return (memory.total_bytes - memory.available_bytes) / kMiB;
}

struct KernelTimes {
  double launch_us = 0;
  double kernel_us = 0;
  double unpack_g_s = 0;
};

Result<KernelTimes> measure_kernels(Runtime& runtime, Device& device) {
  constexpr int32_t kRows = 65536;  // of a matrix too large for a cache
  constexpr int32_t kColumns = 8192;
  constexpr int kRepeats = 200;
  std::vector<std::unique_ptr<Buffer>> buffers;
  VARVE_ASSIGN(const Timer timer, Timer::create(runtime, device));
  for (const uint64_t bytes :
       {kRows * row_bytes(TensorType::q2_0, kColumns), kColumns * sizeof(float),
        kRows * sizeof(float), ops::matmul_scratch_bytes(1, kColumns)}) {
    VARVE_ASSIGN(buffers.emplace_back(), device.allocate(MemoryKind::device, bytes, "probe"));
    VARVE_TRY(timer.run({ops::Zero{buffers.back()->region()}, kLabel}));
  }
  const ops::Matrix weights = {TensorType::q2_0, kRows, kColumns, buffers[0]->region()};
  const Out<float> input = buffers[1]->region().as<float>();
  const Out<float> output = buffers[2]->region().as<float>();
  const ops::MatMul product = {.rows = 1,
                               .input = input,
                               .products = {{weights, output}},
                               .product_count = 1,
                               .scratch = buffers[3]->region()};
  VARVE_ASSIGN(const double product_s, timer.best_seconds({product, kLabel}, 4));

  const Operation tiny = {
      ops::RmsNorm{input.first(256), input.first(256), output.first(256), 256, 1}, kLabel};
  VARVE_ASSIGN(const double launch_s, timer.best_seconds(tiny, kRepeats));
  VARVE_ASSIGN(const auto graph, device.create_graph(std::vector(kRepeats, tiny)));
  VARVE_ASSIGN(const double graph_s, timer.best_seconds(*graph));
  return KernelTimes{rounded(launch_s * 1e6), rounded(graph_s / kRepeats * 1e6),
                     rounded(double{kRows} * kColumns / product_s / 1e9)};
}

Result<CpuProfile> measure_cpu(Runtime& runtime, DeviceProvider& devices, int32_t cores) {
  VARVE_ASSIGN(const auto pool, devices.open({.kind = DeviceKind::cpu}));
  VARVE_ASSIGN(const DeviceLimits all, measure_limits(runtime, *pool));
  VARVE_ASSIGN(const KernelTimes times, measure_kernels(runtime, *pool));
  VARVE_ASSIGN(const auto single, devices.open({.kind = DeviceKind::cpu, .threads = 1}));
  VARVE_ASSIGN(const DeviceLimits one, measure_limits(runtime, *single));
  return CpuProfile{.name = pool->info().name,
                    .cores = cores,
                    .ram_gb_s = rounded(all.read_bytes_per_s / 1e9),
                    .core_gb_s = rounded(one.read_bytes_per_s / 1e9),
                    .int8_tops = rounded(2 * all.multiply_adds_per_s / 1e12),
                    .unpack_g_s = times.unpack_g_s,
                    .kernel_us = times.kernel_us};
}

Result<GpuProfile> measure_gpu(Runtime& runtime, DeviceProvider& devices,
                               const FoundDevice& found) {
  VARVE_ASSIGN(const auto gpu, devices.open(found.request));
  VARVE_ASSIGN(const DeviceLimits limits, measure_limits(runtime, *gpu));
  VARVE_ASSIGN(const double link_bytes_per_s, measure_link(runtime, *gpu));
  VARVE_ASSIGN(const KernelTimes times, measure_kernels(runtime, *gpu));
  // The driver's share cannot be told from other programs', so it counts with theirs.
  return GpuProfile{.name = found.info.name,
                    .kind = found.request.kind,
                    .vram_mib = found.memory.total_bytes / kMiB,
                    .other_vram_mib = used_mib(found.memory),
                    .shared_kib = found.info.shared_bytes / 1024,
                    .vram_gb_s = rounded(limits.read_bytes_per_s / 1e9),
                    .link_gb_s = rounded(link_bytes_per_s / 1e9),
                    .int8_tops = rounded(2 * limits.multiply_adds_per_s / 1e12),
                    .unpack_g_s = times.unpack_g_s,
                    .launch_us = times.launch_us,
                    .kernel_us = times.kernel_us};
}

}  // namespace

Result<Profile> measure_profile(Runtime& runtime, DeviceProvider& devices, const Survey& survey,
                                int32_t cores) {
  Profile profile = {.name = "measured",
                     .description = "Measured by varve doctor, but for the disk's rate.",
                     .ram_mib = survey.cpu.memory.total_bytes / kMiB,
                     .other_ram_mib = used_mib(survey.cpu.memory),
                     .disk_gb_s = kAssumedDiskGbS};
  VARVE_ASSIGN(profile.cpu, measure_cpu(runtime, devices, cores));
  for (const FoundDevice& gpu : survey.gpus) {
    VARVE_ASSIGN(profile.gpus.emplace_back(), measure_gpu(runtime, devices, gpu));
  }
  return profile;
}

}  // namespace varve
