#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "bench/model/limits.h"
#include "engine/loaded_model.h"

namespace varve::bench {

// What is measured, and against what.
struct Subject {
  const Watch& watch;
  LoadedModel& model;
  const EngineOptions& options;
  DeviceLimits limits;
};

struct Workload {
  int32_t prompt_tokens = 0;
  int32_t answer_tokens = 0;
  int32_t streams = 1;
};

struct Measurement {
  double tok_s = 0;
  double floor_tok_s = 0;
  std::optional<double> hit_rate;  // of the expert cache, in decode steps
};

// Both run the engine's own scheduler and executor on random prompts, and sample at temperature 1
// with top-k 20 and top-p 0.95. `seed` chooses the prompts and the draws.

// From the last stream's first token to the first stream's last, while all are decoding.
Result<Measurement> measure_decode(const Subject& subject, const Workload& workload, uint64_t seed);
// From submission to the first token.
Result<Measurement> measure_prompt(const Subject& subject, const Workload& workload, uint64_t seed);

}  // namespace varve::bench
