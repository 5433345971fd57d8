// The answers that a request allows, as the server hands them to the engine.
#pragma once

#include <cstdint>
#include <vector>

namespace varve::wire {

// A network of states that reads Unicode characters. A rule is the part of it that leads from some
// state to kEnd; rules may call each other and themselves.
//
// Limits on length are kept by a counter, the room, so that they need no state for each count. A
// call may give its rule some room, and edges may use that up.
struct Grammar {
  using State = int32_t;
  static constexpr State kStart = 0;
  static constexpr State kEnd = -1;
  static constexpr int32_t kUnlimited = INT32_MAX;
  static constexpr int32_t kCallersRoom = -1;

  enum class Step : int32_t { nothing, call, character };

  struct Edge {
    State from = 0;
    State to = 0;
    Step step = Step::nothing;
    char32_t low = 0;  // character: the range read
    char32_t high = 0;
    State rule = 0;               // call
    int32_t room = kCallersRoom;  // call: for the rule. Only one with room of its own uses any up.
    int32_t need = 0;             // above 0: the edge needs this much room, and uses up one
  };

  // Ordered by `from`, `step` and `low`. The ranges that one state reads do not overlap. Without
  // edges, every answer is allowed.
  std::vector<Edge> edges;
};

}  // namespace varve::wire
