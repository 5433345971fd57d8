// Hyper-connections (kernels/ops/hyper.h). For the update and the norm, a worker owns whole streams
// of rows. A read's two products are ordinary MatMuls whose phases run as its own, and the
// activation and the mix are shared out by values.

#include "kernels/cpu/dense.h"
#include "kernels/cpu/operations.h"

namespace varve::cpu {
namespace {

// `at` is row * streams + stream.
void update_stream(const ops::HyperUpdate& op, int64_t at) {
  if (op.branch.empty()) return;
  float* residual = op.residual.data + at * op.width;
  const float* branch = op.branch.data + at / op.streams * op.width;
  if (op.weights.empty()) {
    std::copy_n(branch, op.width, residual);
    return;
  }
  const float weight = op.weights.data[at];
  for (int32_t i = 0; i < op.width; ++i) residual[i] += weight * branch[i];
}

// The phases of a HyperRead. Each product has MatMul's two.
enum Phase : int32_t { normalizing, down_first, down_last, activating, up_first, up_last, mixing };

// A HyperRead's scratch memory, and its products.
struct Reading {
  explicit Reading(const ops::HyperRead& read) : op(read), rows(read.update.rows) {
    Out<std::byte> rest = op.scratch;
    const auto take = [&](uint64_t columns) {
      const Out<float> taken = rest.as<float>().first(rows * columns);
      const uint64_t bytes = (taken.size_bytes() + 255) / 256 * 256;
      rest = rest.slice(bytes, rest.count - bytes);
      return taken;
    };
    normed = take(op.down.columns);
    mixture = take(op.down.columns);
    low = take(op.down.rows);
    scratch = rest;
  }

  ops::MatMul down() const {
    return {.rows = rows,
            .input = normed,
            .products = {{op.down, low}, {op.inject, op.weights}},
            .product_count = op.weights.empty() ? 1 : 2,
            .scratch = scratch};
  }
  ops::MatMul up() const {
    return {.rows = rows,
            .input = low,
            .products = {{op.up, mixture}},
            .product_count = 1,
            .scratch = scratch};
  }

  void update_and_normalize(const Task& task) const {
    const ops::HyperUpdate& update = op.update;
    const Range part = part_of(int64_t{rows} * update.streams, task.share);
    for (int64_t at = part.begin; at < part.end; ++at) {
      update_stream(update, at);
      normalize(update.residual.data + at * update.width,
                op.gain.data + at % update.streams * update.width, update.width, op.epsilon,
                normed.data + at * update.width, task.routines);
    }
  }

  void activate(Share share) const {
    const auto streams = static_cast<float>(op.update.streams);
    Range part = part_of(low.count, share);
    for (int64_t i = part.begin; i < part.end; ++i) low.data[i] = math::silu(low.data[i] / streams);
    part = part_of(op.weights.count, share);
    for (int64_t i = part.begin; i < part.end; ++i) {
      op.weights.data[i] = 2 * math::sigmoid(op.weights.data[i] / streams);
    }
  }

  void mix(const Task& task) const {
    const int64_t width = op.update.width;
    const int64_t streams = op.update.streams;
    const Range part = part_of(rows * width, task.share, 32);
    for (int64_t first = part.begin; first < part.end;) {
      const auto count = static_cast<int32_t>(std::min(part.end - first, width - first % width));
      float* sums = op.output.data + first;
      std::fill_n(sums, count, 0.0F);
      for (int64_t stream = 0; stream < streams; ++stream) {
        const int64_t at = (first / width * streams + stream) * width + first % width;
        task.routines.sigmoid_gate(mixture.data + at, normed.data + at, count, mixture.data + at);
        for (int32_t i = 0; i < count; ++i) sums[i] += mixture.data[at + i];
      }
      for (int32_t i = 0; i < count; ++i) sums[i] /= static_cast<float>(streams);
      first += count;
    }
  }

  const ops::HyperRead& op;
  int32_t rows;
  Out<float> normed, mixture, low;
  Out<std::byte> scratch;
};

}  // namespace

int32_t shares(const ops::HyperUpdate& op, int32_t /*phase*/) {
  return shares_for(op.residual.size_bytes(), op.residual.count / op.width);
}

void run(const ops::HyperUpdate& op, const Task& task) {
  const Range part = part_of(int64_t{op.rows} * op.streams, task.share);
  for (int64_t at = part.begin; at < part.end; ++at) update_stream(op, at);
}

int32_t phases(const ops::HyperRead& /*op*/) { return mixing + 1; }

int32_t shares(const ops::HyperRead& op, int32_t phase) {
  const Reading reading(op);
  if (phase == normalizing) return shares(op.update, 0);
  if (phase <= down_last) return shares(reading.down(), phase - down_first);
  if (phase == activating) return shares_for(reading.low.size_bytes() * 8);
  if (phase <= up_last) return shares(reading.up(), phase - up_first);
  return shares_for(reading.mixture.size_bytes() * 2);
}

void run(const ops::HyperRead& op, const Task& task) {
  const Reading reading(op);
  const auto from = [&](int32_t first) {
    return Task{task.phase - first, task.share, task.routines};
  };
  if (task.phase == normalizing) return reading.update_and_normalize(task);
  if (task.phase <= down_last) return run(reading.down(), from(down_first));
  if (task.phase == activating) return reading.activate(task.share);
  if (task.phase <= up_last) return run(reading.up(), from(up_first));
  reading.mix(task);
}

}  // namespace varve::cpu
