#pragma once

#include "kernels/cpu/shares.h"

namespace varve::cpu {

// The rows of a batch that belong to one slot.
struct Sequence {
  Range rows;
  int64_t kept = 0;      // how many of them go into the state
  int32_t position = 0;  // of the first
  float* state = nullptr;

  Range within(Range part) const {
    return {std::max(rows.begin, part.begin), std::min(rows.end, part.end)};
  }
};

void for_each_sequence(In<ops::Row> rows, const ops::Recurrence& state, auto&& f) {
  const auto count = static_cast<int64_t>(rows.count);
  for (int64_t begin = 0, end = 0; begin < count; begin = end) {
    const ops::Row& first = rows.data[begin];
    int64_t kept = 0;
    for (; end < count && rows.data[end].slot == first.slot; ++end) {
      if (state.kept.empty() || state.kept.data[end] != 0) kept = end + 1 - begin;
    }
    f(Sequence{
        {begin, end}, kept, first.position, state.pool.data + first.slot * state.slot_floats});
  }
}

// A sequence's inputs: those of this batch, and before them the last `tokens` from its state.
struct History {
  const Sequence& sequence;
  const float* inputs;  // [rows][channels]
  int64_t channels;
  uint64_t offset;
  int64_t tokens;

  // `row` may lie before the sequence's first. Null before position 0.
  const float* at(int64_t row) const {
    const int64_t index = row - sequence.rows.begin;
    if (index >= 0) return inputs + row * channels;
    if (sequence.position + index < 0) return nullptr;
    return sequence.state + offset + (tokens + index) * channels;
  }

  // sums[i] = the sum over j of weights[c][j] * at(row - (taps - 1 - j) * dilation)[c], where c is
  // number i of `part`.
  void convolve(int64_t row, Range part, const float* weights, int64_t taps, int64_t dilation,
                float* sums) const {
    std::fill_n(sums, part.size(), 0.0F);
    for (int64_t j = 0; j < taps; ++j) {
      const float* input = at(row - (taps - 1 - j) * dilation);
      if (input == nullptr) continue;
      for (int64_t c = part.begin; c < part.end; ++c) {
        sums[c - part.begin] += weights[c * taps + j] * input[c];
      }
    }
  }

  // Takes the kept rows of some channels into the state.
  void advance(Range part) const {
    if (sequence.kept == 0) return;
    for (int64_t t = 0; t < tokens; ++t) {
      float* to = sequence.state + offset + t * channels + part.begin;
      if (const float* from = at(sequence.rows.begin + sequence.kept - tokens + t)) {
        std::copy_n(from + part.begin, part.size(), to);
      } else {
        std::fill_n(to, part.size(), 0.0F);
      }
    }
  }
};

}  // namespace varve::cpu
