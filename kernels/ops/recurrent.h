#pragma once

#include <string_view>

#include "kernels/ops/operands.h"

namespace varve::ops {

// The state that operations carry from one token to the next. A slot's whole state, of every
// layer, is one range to copy. A sequence (a run of rows with one slot) that begins at position 0
// starts from zeros, whatever its slot holds.
//
// This state cannot be rewound, so drafts take two steps. First all rows are computed and none of
// that sequence is `kept`. Then, once it is known which were accepted, the same operations run
// again on the same inputs with `replay` set and those rows kept. Either way the state gets the
// same bits.
struct Recurrence {
  Out<float> pool;  // [slot][slot_floats]
  uint64_t slot_floats = 0;
  // [rows], or empty for all. The state is left as it is after a sequence's last row with a
  // non-zero entry, and untouched if there is none. Those rows come first in their sequence.
  In<int32_t> kept;
  bool replay = false;  // writes nothing but the state

  void regions(auto&& f) const { f(pool), f(kept); }
};

// A history is part of a slot's state: a sequence's last few inputs, [tokens][channels], oldest
// first. Offsets count floats from the start of the slot.

enum class GateFunction : uint8_t { silu, sigmoid };

// The gated delta net between its projections. Per token, with channels = (2 * key_heads +
// value_heads) * head_size:
//   c = silu(sum over j of convolution[channel][j] * mixed[token - (taps - 1) + j][channel])
//   q, k, v = the three parts of c; per head q and k are divided by sqrt(sum of squares + 1e-6),
//   and q by sqrt(head_size). Value head h uses key_head_of(h) of q and k, and its matrix S:
//   S *= exp(decay_rate[h] * softplus(alpha[h] + alpha_bias[h]))
//   S += k (sigmoid(beta[h]) * (v - S'k))'
//   output = rms_norm(S'q) * gain * gate_function(gates)
struct DeltaNet {
  static constexpr std::string_view kName = "delta_net";
  Pass pass = Pass::decode;
  In<Row> rows;
  In<float> mixed;        // [rows][channels]
  In<float> gates;        // [rows][value_heads][head_size]; not read in a replay
  In<float> alpha;        // [rows][value_heads]
  In<float> beta;         // [rows][value_heads]
  In<float> convolution;  // [channels][taps]
  In<float> decay_rate;   // [value_heads], negative
  In<float> alpha_bias;   // [value_heads]
  In<float> gain;         // [head_size]
  Out<float> output;      // [rows][value_heads][head_size]
  int32_t key_heads = 0;
  int32_t value_heads = 0;
  int32_t head_size = 0;  // 32, 64 or 128
  int32_t taps = 0;       // 2 to 8
  float epsilon = 0;
  GateFunction gate_function = GateFunction::silu;
  Recurrence state;
  uint64_t matrices_offset = 0;  // S as [value head][key dimension][value dimension]
  uint64_t history_offset = 0;   // taps - 1 rows of `mixed`
  Out<std::byte> scratch;
  // The value heads of one key head lie side by side. Otherwise they are dealt out in turn.
  bool grouped_heads = false;

  VARVE_PORTABLE int32_t channels() const { return (2 * key_heads + value_heads) * head_size; }
  VARVE_PORTABLE int32_t key_head_of(int32_t value_head) const {
    return grouped_heads ? value_head / (value_heads / key_heads) : value_head % key_heads;
  }
  // Number `index` of those that use this key head.
  VARVE_PORTABLE int32_t value_head_of(int32_t key_head, int32_t index) const {
    return grouped_heads ? key_head * (value_heads / key_heads) + index
                         : index * key_heads + key_head;
  }
  void regions(auto&& f) const {
    f(rows), f(mixed), f(gates), f(alpha), f(beta), f(convolution), f(decay_rate), f(alpha_bias);
    f(gain), f(output), f(scratch), state.regions(f);
  }
};

constexpr uint64_t delta_net_scratch_bytes(uint64_t rows, uint64_t channels) {
  return rows * (channels + 256) * 4;
}

// Adds what the n-gram table says to the residual streams. N normalises each stream on its own, as
// RmsNorm does. Per token and stream:
//   s = N(keys; key_gain) . N(residual; query_gain) / sqrt(width)
//   u = sigmoid(sign(s) * sqrt(max(|s|, 1e-6))) * values
//   normed = N(u; convolution_gain)
//   residual += u + silu(sum over j of convolution[channel][j] *
//                        normed[token - (taps - 1 - j) * dilation][channel])
struct NgramMix {
  static constexpr std::string_view kName = "ngram_mix";
  In<Row> rows;
  In<float> keys;      // [rows][streams][width]
  In<float> values;    // [rows][width]
  In<float> key_gain;  // [streams][width], as are the next two
  In<float> query_gain;
  In<float> convolution_gain;
  In<float> convolution;  // [streams * width][taps]
  Out<float> residual;    // [rows][streams][width]
  Out<float> normed;      // the same shape; all that a replay reads
  int32_t streams = 0;
  int32_t width = 0;
  int32_t taps = 0;
  int32_t dilation = 0;
  float epsilon = 0;
  Recurrence state;
  uint64_t history_offset = 0;  // (taps - 1) * dilation rows of `normed`

  void regions(auto&& f) const {
    f(rows), f(keys), f(values), f(key_gain), f(query_gain), f(convolution_gain), f(convolution);
    f(residual), f(normed), state.regions(f);
  }
};

// The input of a layer that drafts: for each row and stream, the row's embedding and then that
// stream of the token before it, or zeros at position 0.
struct JoinPrevious {
  static constexpr std::string_view kName = "join_previous";
  In<Row> rows;
  In<float> embedded;  // [rows][width]
  // [rows][streams][width]; all that a replay reads. If it is empty, every sequence has one row and
  // the state is only read.
  In<float> hidden;
  Out<float> joined;  // [rows][streams][2][width]
  int32_t streams = 0;
  int32_t width = 0;
  Recurrence state;
  uint64_t history_offset = 0;  // one row of `hidden`

  void regions(auto&& f) const { f(rows), f(embedded), f(hidden), f(joined), state.regions(f); }
};

}  // namespace varve::ops
