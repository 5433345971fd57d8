#pragma once

#include <string_view>

#include "kernels/ops/operands.h"

namespace varve::ops {

// A change to one token's logit: penalties and biases, worked out by the host. A row names a token
// at most once.
struct LogitAdjustment {
  int32_t token = 0;
  float repeat_penalty = 1;  // first: divides a positive logit, multiplies a negative one
  float bias = 0;            // then: is added
};

struct SampleRequest {
  uint64_t seed = 0;
  int32_t position = 0;   // of the token to be drawn
  float temperature = 0;  // 0 takes the largest logit, and among equals the lowest id
  int32_t top_k = 0;      // 0 keeps all
  float top_p = 1;
  float min_p = 0;
  int32_t first_adjustment = 0;
  int32_t adjustment_count = 0;
  int32_t mask = -1;         // which of Sample::masks applies, or -1
  int32_t alternatives = 0;  // how many of Sampled::alternatives to fill
};

struct TokenLogprob {
  int32_t token = 0;
  float logprob = 0;
};

inline constexpr int32_t kMaxAlternatives = 40;

// All but `chosen.token` describe the model's own logits, before any adjustment.
struct Sampled {
  TokenLogprob chosen;
  uint64_t logit_hash = 0;  // a sum over tokens of a hash of (id, bits), so order-free
  int32_t non_finite = 0;   // how many logits were NaN or infinite; if any, the rest means nothing
  TokenLogprob alternatives[kMaxAlternatives];  // likeliest first, among equals the lowest id
};

// Draws a token per row of logits, as a function of the logits and the request alone. In order:
// adjustments, mask, temperature, top-k, top-p, min-p; tokens that tie with the last one kept are
// kept. Probabilities are summed as integers, so every device draws the same token.
struct Sample {
  static constexpr std::string_view kName = "sample";
  In<float> logits;  // [requests][vocabulary]
  In<SampleRequest> requests;
  In<LogitAdjustment> adjustments;
  In<uint32_t> masks;  // [mask][ceil(vocabulary / 32)]; a set bit allows its token
  Out<Sampled> results;
  int32_t vocabulary = 0;
  Out<std::byte> scratch;

  void regions(auto&& f) const {
    f(logits), f(requests), f(adjustments), f(masks), f(results), f(scratch);
  }
};

constexpr uint64_t sample_scratch_bytes(uint64_t rows, uint64_t vocabulary) {
  return rows * (vocabulary * 8 + 65536);
}

}  // namespace varve::ops
