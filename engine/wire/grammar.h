#pragma once

#include <cstdint>
#include <vector>

namespace varve::wire {

// The answers that a request allows, as a network of states that reads bytes. A rule is the part
// of it that leads from some state to kEnd; rules may call each other and themselves.
struct Grammar {
  using State = int32_t;
  static constexpr State kStart = 0;
  static constexpr State kEnd = -1;

  enum class Step : uint8_t { nothing, byte, call };

  struct Edge {
    State from = 0;
    State to = 0;
    Step step = Step::nothing;
    uint8_t low = 0;  // byte: the range read
    uint8_t high = 0;
    State rule = 0;  // call
  };

  std::vector<Edge> edges;  // ordered by `from`; none: every answer is allowed
};

}  // namespace varve::wire
