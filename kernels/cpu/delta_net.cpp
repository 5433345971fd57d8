// The gated delta net (ops::DeltaNet). Phase 0 convolves, and leaves each row's q, k and v in the
// scratch; a worker owns some heads of some rows. Phase 1 runs the recurrence; a worker owns whole
// value heads, and takes a head's state a "strip" of 32 independent columns at a time.
//
// It goes token by token in prefill too, so that the bits do not depend on where a prompt is cut.

#include "kernels/cpu/dense.h"
#include "kernels/cpu/operations.h"
#include "kernels/cpu/sequences.h"

namespace varve::cpu {
namespace {

constexpr int64_t kLargestHead = 128;

History history_of(const ops::DeltaNet& op, const Sequence& sequence) {
  return {sequence, op.mixed.data, op.channels(), op.history_offset, op.taps - 1};
}

// `head` counts the heads of q, k and v in a row.
void convolve_head(const ops::DeltaNet& op, const Sequence& sequence, int64_t row, int64_t head,
                   const Routines& routines) {
  const int32_t size = op.head_size;
  float* values = op.scratch.as<float>().data + row * op.channels() + head * size;
  history_of(op, sequence)
      .convolve(row, {head * size, (head + 1) * size}, op.convolution.data, op.taps, 1, values);
  float ones[kLargestHead];
  std::fill_n(ones, size, 1.0F);
  routines.gate(values, ones, size, values);
  if (head >= 2 * op.key_heads) return;
  float factor = 1 / math::sqrt(routines.dot(values, values, size) + 1e-6F);
  if (head < op.key_heads) factor /= math::sqrt(static_cast<float>(size));
  for (int32_t i = 0; i < size; ++i) values[i] *= factor;
}

DeltaToken token_at(const ops::DeltaNet& op, int64_t row, int64_t head, int64_t column) {
  const float* heads = op.scratch.as<float>().data + row * op.channels();
  const int64_t size = op.head_size;
  const int64_t at = row * op.value_heads + head;
  const float step = math::softplus(op.alpha.data[at] + op.alpha_bias.data[head]);
  const int64_t key_head = op.key_head_of(static_cast<int32_t>(head));
  return {heads + key_head * size, heads + (op.key_heads + key_head) * size,
          heads + (2 * op.key_heads + head) * size + column,
          math::exp(op.decay_rate.data[head] * step), math::sigmoid(op.beta.data[at])};
}

// A strip stays in the L1 cache for all tokens.
void run_strip(const ops::DeltaNet& op, const Sequence& sequence, int64_t head, int64_t column,
               const Routines& routines) {
  const int64_t size = op.head_size;
  float* stored = sequence.state + op.matrices_offset + head * size * size + column;
  alignas(64) StripRow strip[kLargestHead];
  StripRow unused;
  for (int64_t i = 0; i < size; ++i) {
    if (sequence.position == 0) {
      std::fill_n(strip[i], kStripColumns, 0.0F);
    } else {
      std::copy_n(stored + i * size, kStripColumns, strip[i]);
    }
  }
  const int64_t kept_end = sequence.rows.begin + sequence.kept;
  const int64_t end = op.state.replay ? kept_end : sequence.rows.end;
  for (int64_t row = sequence.rows.begin; row < end; ++row) {
    routines.step_strip(
        token_at(op, row, head, column), op.head_size, strip,
        op.state.replay ? unused : op.output.data + (row * op.value_heads + head) * size + column);
    if (row + 1 != kept_end) continue;
    for (int64_t i = 0; i < size; ++i) std::copy_n(strip[i], kStripColumns, stored + i * size);
  }
}

void gate_output(const ops::DeltaNet& op, int64_t row, int64_t head, const Routines& routines) {
  const int64_t at = (row * op.value_heads + head) * op.head_size;
  float* output = op.output.data + at;
  const float* gates = op.gates.data + at;
  normalize(output, op.gain.data, op.head_size, op.epsilon, output, routines);
  const auto gate =
      op.gate_function == ops::GateFunction::silu ? routines.gate : routines.sigmoid_gate;
  gate(gates, output, op.head_size, output);
}

void convolve(const ops::DeltaNet& op, const Sequence& sequence, const Task& task) {
  const int64_t heads = op.channels() / op.head_size;
  const Range part = part_of(sequence.rows.size() * heads, task.share);
  for (int64_t at = part.begin; at < part.end; ++at) {
    convolve_head(op, sequence, sequence.rows.begin + at / heads, at % heads, task.routines);
  }
}

void recur(const ops::DeltaNet& op, const Sequence& sequence, const Task& task) {
  history_of(op, sequence).advance(part_of(op.channels(), task.share, kStripColumns));
  const Range heads = part_of(op.value_heads, task.share);
  for (int64_t head = heads.begin; head < heads.end; ++head) {
    for (int64_t column = 0; column < op.head_size; column += kStripColumns) {
      run_strip(op, sequence, head, column, task.routines);
    }
    if (op.state.replay) continue;
    for (int64_t row = sequence.rows.begin; row < sequence.rows.end; ++row) {
      gate_output(op, row, head, task.routines);
    }
  }
}

}  // namespace

int32_t phases(const ops::DeltaNet& /*op*/) { return 2; }

int32_t shares(const ops::DeltaNet& op, int32_t phase) {
  if (phase == 0) return shares_for(op.mixed.size_bytes() * op.taps);
  return shares_for(op.rows.count * op.value_heads * op.head_size * op.head_size * 4,
                    op.value_heads);
}

void run(const ops::DeltaNet& op, const Task& task) {
  for_each_sequence(op.rows, op.state, [&](const Sequence& sequence) {
    if (op.state.replay && sequence.kept == 0) return;
    task.phase == 0 ? convolve(op, sequence, task) : recur(op, sequence, task);
  });
}

}  // namespace varve::cpu
