#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "engine/runtime/time.h"

// All that the scheduler learns and all that it decides: ids, lengths and times, never tokens.
namespace varve::schedule {

using RequestId = uint64_t;

struct Arrived {
  RequestId id = 0;
  int32_t tokens = 0;
  bool safe_mode = false;
};

// Cancelled, or failed.
struct Left {
  RequestId id = 0;
};

// What a step did for one request.
struct Outcome {
  RequestId id = 0;
  int32_t new_tokens = 0;
  bool finished = false;
};

struct StepDone {
  Duration elapsed{};
  std::vector<Outcome> outcomes;  // for each request that it sampled for
};

// Asks what to do next. The last decision in the answer is a step, unless there is no work.
struct DeviceIdle {};

using Event = std::variant<Arrived, Left, StepDone, DeviceIdle>;

struct Start {
  RequestId id = 0;
  int32_t slot = 0;
  int32_t reused_tokens = 0;
};

struct MapPages {
  int32_t slot = 0;
  int32_t first_index = 0;
  std::vector<int32_t> pages;
};

// Some layers of a chunk. Other steps may come between two of these, but no other chunk.
struct PrefillStep {
  RequestId id = 0;
  int32_t slot = 0;
  int32_t position = 0;
  int32_t tokens = 0;
  int32_t first_layer = 0;
  int32_t layer_count = 0;
};

struct DecodeStep {
  struct Member {
    RequestId id = 0;
    int32_t slot = 0;
  };
  std::vector<Member> members;
  bool use_graph = true;
};

using Decision = std::variant<Start, MapPages, PrefillStep, DecodeStep>;
using Decisions = std::vector<Decision>;

}  // namespace varve::schedule
