// Puts a wire::Grammar together.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/protocol/grammar.h"
#include "engine/seam/status.h"
#include "server/schema/automaton.h"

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
  void characters(State from, schema::CharacterRange range, State to, int32_t need = 0);
  void any_of(State from, std::string_view ascii, State to);
  State call(State from, State rule, std::optional<State> to = {}, int32_t need = 0);
  void call_with_room(State from, State rule, int64_t room, State to);
  State literal(State from, std::string_view text, std::optional<State> to = {});
  void one_of(State from, std::vector<std::string> texts, State to);

  // Any text, in which an opening can only go on by its rule. No opening holds another.
  void text_around(State from, const std::map<std::string, State>& rules_by_opening, State to);

  size_t size() const { return edges_.size(); }
  // From here on nothing is added, and finish() fails.
  bool full() const { return edges_.size() >= kMaxEdges; }
  // Without the paths that cannot be completed, so that no answer runs into a dead end.
  Result<wire::Grammar> finish();

 private:
  void add(wire::Grammar::Edge edge);
  void sort_edges();
  bool remove_dead_ends();
  void separate_overlaps();

  std::vector<wire::Grammar::Edge> edges_;
  State states_ = kStart + 1;
};

}  // namespace varve::grammar
