// NgramMix: adds what the n-gram table holds for each token to the residual streams. Phase 0 gates
// the values and writes `normed`; a worker owns whole streams of rows, since the norms sum over
// them. Phase 1 convolves along the tokens, so there a worker owns some channels of every row.

#include "kernels/cpu/dense.h"
#include "kernels/cpu/operations.h"
#include "kernels/cpu/sequences.h"

namespace varve::cpu {
namespace {

constexpr int64_t kChannelStep = 32;

float inverse_rms(const float* values, const ops::NgramMix& op, const Routines& routines) {
  const float squares = routines.dot(values, values, op.width);
  return 1 / math::sqrt(squares / static_cast<float>(op.width) + op.epsilon);
}

void gate_stream(const ops::NgramMix& op, int64_t row, int64_t stream, const Routines& routines) {
  const int64_t first = stream * op.width;
  const int64_t at = row * op.streams * op.width + first;
  float* residual = op.residual.data + at;
  float* work = op.normed.data + at;
  normalize(op.keys.data + at, op.key_gain.data + first, op.width, op.epsilon, work, routines);
  for (int32_t i = 0; i < op.width; ++i) work[i] *= op.query_gain.data[first + i];
  const float score = routines.dot(work, residual, op.width) * inverse_rms(residual, op, routines) /
                      math::sqrt(static_cast<float>(op.width));
  const float root = math::sqrt(std::max(score < 0 ? -score : score, 1e-6F));
  const float gate = math::sigmoid(score == 0 ? 0 : score < 0 ? -root : root);
  for (int32_t i = 0; i < op.width; ++i) {
    work[i] = gate * op.values.data[row * op.width + i];
    residual[i] += work[i];
  }
  normalize(work, op.convolution_gain.data + first, op.width, op.epsilon, work, routines);
}

void convolve(const ops::NgramMix& op, const Sequence& sequence, Range part) {
  const int64_t channels = int64_t{op.streams} * op.width;
  const History history{sequence, op.normed.data, channels, op.history_offset,
                        int64_t{op.taps - 1} * op.dilation};
  for (int64_t row = sequence.rows.begin; row < sequence.rows.end && !op.state.replay; ++row) {
    for (int64_t first = part.begin; first < part.end; first += kChannelStep) {
      float sums[kChannelStep];
      history.convolve(row, {first, first + kChannelStep}, op.convolution.data, op.taps,
                       op.dilation, sums);
      float* residual = op.residual.data + row * channels + first;
      for (int64_t i = 0; i < kChannelStep; ++i) residual[i] += math::silu(sums[i]);
    }
  }
  history.advance(part);
}

}  // namespace

int32_t phases(const ops::NgramMix& /*op*/) { return 2; }

int32_t shares(const ops::NgramMix& op, int32_t phase) {
  return shares_for(op.normed.size_bytes() * 4,
                    phase == 0 ? op.rows.count * op.streams : op.streams * op.width / kChannelStep);
}

void run(const ops::NgramMix& op, const Task& task) {
  if (task.phase == 1) {
    const Range part = part_of(int64_t{op.streams} * op.width, task.share, kChannelStep);
    for_each_sequence(op.rows, op.state,
                      [&](const Sequence& sequence) { convolve(op, sequence, part); });
  } else if (!op.state.replay) {
    const Range part = part_of(op.rows.count * op.streams, task.share);
    for (int64_t at = part.begin; at < part.end; ++at) {
      gate_stream(op, at / op.streams, at % op.streams, task.routines);
    }
  }
}

}  // namespace varve::cpu
