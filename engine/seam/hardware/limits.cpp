#include "engine/seam/hardware/limits.h"

#include <algorithm>

#include "engine/seam/hardware/timer.h"

namespace varve {
namespace {

constexpr Label kLabel{"probe"};

}  // namespace

Result<DeviceLimits> measure_limits(Runtime& runtime, Device& device) {
  VARVE_ASSIGN(const MemoryReading memory, device.read_memory());
  // Many times any cache.
  const uint64_t bytes = std::clamp(memory.available_bytes / 2 / kMiB * kMiB, kMiB, 4 * kGiB);
  VARVE_ASSIGN(const auto input, device.allocate(MemoryKind::device, bytes, "probe"));
  VARVE_ASSIGN(const auto sink_buffer,
               device.allocate(MemoryKind::device, ops::kProbeSinkWords * 4, "probe"));
  const Out<uint32_t> sink = sink_buffer->region().as<uint32_t>();
  VARVE_ASSIGN(const Timer timer, Timer::create(runtime, device));

  const int repeats = device.info().is_cpu ? 1 : 16;
  VARVE_TRY(timer.run({ops::Zero{input->region()}, kLabel}));
  VARVE_ASSIGN(const double read_s,
               timer.best_seconds({ops::ReadProbe{input->region(), sink}, kLabel}, repeats));
  // Devices differ by a factor of 100,000, so the work grows until it is long enough to time.
  uint64_t multiply_adds = uint64_t{1} << 24;
  double multiply_s = 0;
  while (multiply_s < 0.01) {
    multiply_adds *= 4;
    VARVE_ASSIGN(multiply_s,
                 timer.best_seconds({ops::MultiplyProbe{multiply_adds, sink}, kLabel}, 1));
  }
  return DeviceLimits{static_cast<double>(bytes) / read_s,
                      static_cast<double>(multiply_adds) / multiply_s};
}

Result<double> measure_link(Runtime& runtime, Device& device) {
  constexpr uint64_t kBytes = 256 * kMiB;
  VARVE_ASSIGN(const auto from, device.allocate(MemoryKind::pinned, kBytes, "probe"));
  VARVE_ASSIGN(const auto to, device.allocate(MemoryKind::device, kBytes, "probe"));
  VARVE_ASSIGN(const Timer timer, Timer::create(runtime, device));
  VARVE_ASSIGN(const double seconds,
               timer.best_seconds({ops::Copy{from->region(), to->region()}, kLabel}, 2));
  return kBytes / seconds;
}

}  // namespace varve
