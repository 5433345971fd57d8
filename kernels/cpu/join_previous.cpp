// JoinPrevious: the input of the multi-token prediction layer. A worker owns whole residual
// streams, in all rows, so it can advance their history as soon as it has read it.

#include "kernels/cpu/operations.h"
#include "kernels/cpu/sequences.h"

namespace varve::cpu {
namespace {

void join_stream(const ops::JoinPrevious& op, const Sequence& sequence, int64_t stream) {
  const int64_t width = op.width;
  const History history{sequence, op.hidden.data, op.streams * width, op.history_offset, 1};
  for (int64_t row = sequence.rows.begin; row < sequence.rows.end && !op.state.replay; ++row) {
    float* joined = op.joined.data + (row * op.streams + stream) * 2 * width;
    std::copy_n(op.embedded.data + row * width, width, joined);
    if (const float* previous = history.at(row - 1)) {
      std::copy_n(previous + stream * width, width, joined + width);
    } else {
      std::fill_n(joined + width, width, 0.0F);
    }
  }
  if (!op.hidden.empty()) history.advance({stream * width, (stream + 1) * width});
}

}  // namespace

int32_t shares(const ops::JoinPrevious& op, int32_t /*phase*/) {
  return shares_for(op.joined.size_bytes(), op.streams);
}

void run(const ops::JoinPrevious& op, const Task& task) {
  const Range part = part_of(op.streams, task.share);
  for_each_sequence(op.rows, op.state, [&](const Sequence& sequence) {
    for (int64_t stream = part.begin; stream < part.end; ++stream)
      join_stream(op, sequence, stream);
  });
}

}  // namespace varve::cpu
