#include "engine/experts/split.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace varve::experts {
namespace {

constexpr int32_t kMostLayers = 16;
constexpr int32_t kRepeats = 3;

// One token that misses every expert, in several layers.
class Probe {
 public:
  Probe(const Surroundings& around, const Buffers& buffers, const HostExperts& home,
        const RunProgram& run)
      : around_(around), buffers_(buffers), home_(home), run_(run), used_(home.experts().used) {}

  // The shortest of a few runs.
  Result<double> seconds(int32_t fetch_per_mille) {
    Duration best = Duration::max();
    for (int32_t repeat = 0; repeat < kRepeats; ++repeat) {
      stage(fetch_per_mille);
      const Instant start = around_.runtime.now();
      VARVE_TRY(run_(program()));
      best = std::min(best, around_.runtime.now() - start);
    }
    return to_seconds(std::max<Duration>(best, 1ns));
  }

  double bytes() const {
    uint64_t sum = 0;
    for (int32_t layer = 0; layer < layers(); ++layer) sum += home_.layer(layer).cached_bytes();
    return static_cast<double>(sum * used_);
  }

 private:
  int32_t layers() const { return std::min(home_.pinned_layers(), kMostLayers); }
  int32_t width() const { return home_.layer(0).gate.columns; }

  // Other experts each time, so that none is in the processor's caches.
  void stage(int32_t fetch_per_mille) {
    first_expert_ = (first_expert_ + used_) % (home_.experts().per_layer - used_ + 1);
    std::vector<ops::ExpertGroup> groups(used_);
    for (int32_t i = 0; i < used_; ++i) {
      const bool fetched =
          ops::device_misses(i + 1, fetch_per_mille) > ops::device_misses(i, fetch_per_mille);
      groups[i] = {first_expert_ + i, i, 1, fetched ? ops::Worker::device : ops::Worker::host};
    }
    std::vector<int32_t> members(used_);
    std::iota(members.begin(), members.end(), 0);
    around_.device.write(buffers_.handover.groups, groups);
    around_.device.write(buffers_.handover.members, members);
    around_.device.write(buffers_.handover.input, std::vector<float>(width(), 1));
  }

  Program program() const {
    Program program{{"load"}};
    for (int32_t layer = 0; layer < layers(); ++layer) {
      const ExpertLayer& stacks = home_.layer(layer);
      ops::Experts op{.rows = 1,
                      .used = used_,
                      .input = buffers_.handover.input.first(width()),
                      .groups = buffers_.handover.groups.first(used_),
                      .members = buffers_.handover.members.first(used_),
                      .expert_count = home_.experts().per_layer,
                      .gate = stacks.gate,
                      .up = stacks.up,
                      .down = stacks.down,
                      .outputs = buffers_.probe_outputs,
                      .scratch = buffers_.probe_scratch};
      program.add(op);
      op.worker = ops::Worker::host;
      op.outputs = buffers_.host_outputs.first(op.outputs.count);
      op.scratch = buffers_.host_scratch;
      program.add_for(ops::Worker::host, op);
    }
    return program;
  }

  const Surroundings& around_;
  const Buffers& buffers_;
  const HostExperts& home_;
  const RunProgram& run_;
  int32_t used_;
  int32_t first_expert_ = 0;
};

}  // namespace

Result<Split> measure_split(const Surroundings& around, const Buffers& buffers,
                            const HostExperts& home, const RunProgram& run) {
  Probe probe(around, buffers, home, run);
  VARVE_ASSIGN(const double on_cpu, probe.seconds(0));
  VARVE_ASSIGN(const double on_gpu, probe.seconds(1000));
  Split split{on_cpu <= on_gpu ? 0 : 1000, probe.bytes() / on_cpu, probe.bytes() / on_gpu};
  // Both read the same RAM, so together they may be no faster than the better of them alone.
  const auto even = static_cast<int32_t>(std::lround(1000 * on_cpu / (on_cpu + on_gpu)));
  VARVE_ASSIGN(const double together, probe.seconds(even));
  if (together < 0.95 * std::min(on_cpu, on_gpu)) split.fetch_per_mille = even;
  return split;
}

}  // namespace varve::experts
