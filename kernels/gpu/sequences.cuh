// For kernels with recurrent state: finds the sequence that a row belongs to, and reads its
// "history", which is the last few inputs of earlier steps that a convolution still needs. Every
// thread finds these from the rows in device memory, so that one graph serves any mix of sequences.
#pragma once

#include "kernels/gpu/launcher.h"
#include "kernels/ops/recurrent.h"

namespace varve::gpu {

// The first index from `low` up to `high` at which `holds` no longer does.
template <class Predicate>
VARVE_DEVICE int32_t first_failing(int32_t low, int32_t high, Predicate holds) {
  while (low < high) {
    const int32_t middle = (low + high) / 2;
    if (holds(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// More rows than decode has are one sequence.
VARVE_PORTABLE uint32_t most_sequences(In<ops::Row> rows) {
  return rows.count > ops::kMaxDecodeRows ? 1 : rows.count;
}

struct Sequence {
  int32_t begin;
  int32_t end;
  int32_t kept_end;
  bool fresh;  // starts from zeros
  float* state;
};

VARVE_DEVICE Sequence sequence_of(In<ops::Row> rows, const ops::Recurrence& state, int32_t row) {
  const ops::Row own = rows.data[row];
  int32_t begin = 0;
  auto end = static_cast<int32_t>(rows.count);
  if (most_sequences(rows) > 1) {
    begin = first_failing(0, row, [&](int32_t i) { return rows.data[i].slot != own.slot; });
    end = first_failing(row + 1, end, [&](int32_t i) { return rows.data[i].slot == own.slot; });
  }
  const auto is_kept = [&](int32_t i) { return state.kept.data[i] != 0; };
  return {begin, end, state.kept.empty() ? end : first_failing(begin, end, is_kept),
          own.position == row - begin, state.pool.data + own.slot * state.slot_floats};
}

// A batch's inputs, preceded by each sequence's last `length` from its state.
struct History {
  const float* inputs;
  int32_t channels;
  int32_t length;
  uint64_t offset;

  // Before a fresh sequence's start it holds anything.
  VARVE_DEVICE const float* row_at(const Sequence& sequence, int32_t row) const {
    const bool earlier = row < sequence.begin;
    return (earlier ? sequence.state + offset : inputs) +
           int64_t{earlier ? length + row - sequence.begin : row} * channels;
  }

  // Without a branch, so that a caller's loads are all under way at once.
  VARVE_DEVICE float at(const Sequence& sequence, int32_t row, int32_t channel) const {
    const float value = row_at(sequence, row)[channel];
    return row < sequence.begin && sequence.fresh ? 0 : value;
  }

  // `weights` is [channel][taps], the oldest token's first.
  VARVE_DEVICE float convolve(const Sequence& sequence, int32_t row, int32_t channel,
                              const float* weights, int32_t taps, int32_t dilation) const {
    float sum = 0;
#pragma unroll 4
    for (int32_t j = 0; j < taps; ++j) {
      sum += weights[channel * taps + j] * at(sequence, row - (taps - 1 - j) * dilation, channel);
    }
    return sum;
  }

  // Takes the kept rows into the state. No kernel that runs beside this may read the history.
  VARVE_DEVICE void advance(const Sequence& sequence, int32_t channel) const {
    if (sequence.kept_end == sequence.begin) return;
    constexpr int kInFlight = 3;
    for (int32_t first = 0; first < length; first += kInFlight) {
      float values[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        values[i] = at(sequence, sequence.kept_end - length + min(first + i, length - 1), channel);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i < length)
          sequence.state[offset + (first + i) * channels + channel] = values[i];
      }
    }
  }
};

void enqueue_advance(Launcher& launcher, const History& history, In<ops::Row> rows,
                     const ops::Recurrence& state);

}  // namespace varve::gpu
