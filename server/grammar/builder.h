#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/runtime/status.h"
#include "engine/wire/grammar.h"

namespace varve::grammar {

using State = wire::Grammar::State;
inline constexpr State kStart = wire::Grammar::kStart;
inline constexpr State kEnd = wire::Grammar::kEnd;

// Lays paths between states. None leads back into its `from` or on out of its `to`, so paths that
// share their ends are alternatives. Where `to` is left out, a new state is made and returned.
class Builder {
 public:
  static constexpr size_t kMaxEdges = 500'000;

  State state() { return states_++; }
  void skip(State from, State to);
  void bytes(State from, uint8_t low, uint8_t high, State to);
  void any_of(State from, std::string_view bytes, State to);
  State call(State from, State rule, std::optional<State> to = {});
  State literal(State from, std::string_view text, std::optional<State> to = {});
  void one_of(State from, std::vector<std::string> texts, State to);
  // `rule`, `least` to `most` times; without `most`, any number more.
  State repeat(State from, State rule, int64_t least, std::optional<int64_t> most,
               std::optional<State> to = {});
  // Any bytes, up to and including the first `ending`.
  State until(State from, std::string_view ending, std::optional<State> to = {});

  // From here on nothing is added, and finish() fails.
  bool full() const { return edges_.size() >= kMaxEdges; }
  // Without the paths that cannot be completed, so that no answer runs into a dead end.
  Result<wire::Grammar> finish();

 private:
  void add(wire::Grammar::Edge edge);

  std::vector<wire::Grammar::Edge> edges_;
  State states_ = kStart + 1;
};

}  // namespace varve::grammar
