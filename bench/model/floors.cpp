#include "bench/model/floors.h"

#include <algorithm>

namespace varve::bench {

double decode_floor_s(const MemoryPlan& plan, const DeviceLimits& limits, int32_t streams,
                      int32_t length) {
  const Footprint& bytes = plan.footprint;
  const uint64_t per_stream = bytes.page * length / plan.layout.page_tokens + 2 * bytes.slot_state;
  return static_cast<double>(bytes.read_per_token + per_stream * streams) / limits.read_bytes_per_s;
}

double prompt_floor_s(const MemoryPlan& plan, const DeviceLimits& limits, int32_t tokens) {
  constexpr int32_t kChunk = 8192;
  const ModelShape& shape = plan.footprint.shape;
  const double read_s =
      static_cast<double>(plan.footprint.read_per_token) / limits.read_bytes_per_s;
  double total_s = 0;
  for (int32_t first = 0; first < tokens; first += kChunk) {
    const double rows = std::min(kChunk, tokens - first);
    const double per_row = static_cast<double>(shape.layer_multiply_adds) +
                           static_cast<double>(shape.attention_multiply_adds) * (first + rows / 2);
    total_s += std::max(read_s, rows * per_row / limits.multiply_adds_per_s);
  }
  return total_s;
}

}  // namespace varve::bench
