// Follows a wire::Grammar, one character at a time, in all the ways that are still open.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "engine/generate/grammar/characters.h"
#include "engine/protocol/grammar.h"

namespace varve::grammar {

// One way to read the text so far.
struct Reading {
  wire::Grammar::State state = 0;
  int32_t frame = -1;  // where to go on when the rule ends; -1: nowhere
  int32_t room = wire::Grammar::kUnlimited;

  auto operator<=>(const Reading&) const = default;
};
// In order. Each waits for a character, or has finished.
using Readings = std::vector<Reading>;

// Readings that call the same rule at the same place share one frame, which lists them all. So
// their number does not multiply with the depth of an ambiguous schema.
class Parser {
 public:
  explicit Parser(wire::Grammar grammar);

  Readings start();
  // Narrows `alike` to the characters around `character` that lead to the same readings.
  Readings read(const Readings& readings, char32_t character, CharacterRange& alike);
  static bool may_end(const Readings& readings);
  int32_t largest_need() const { return largest_need_; }

  // A hostile grammar must not stall the engine. Once the steps since begin_work() are too many,
  // nothing can be read any more.
  void begin_work() { work_ = 0; }
  void add_work(int64_t steps) { work_ += steps; }
  bool is_overworked() const;

 private:
  using Edge = wire::Grammar::Edge;

  struct Call {
    wire::Grammar::State rule;
    int32_t room;
    Reading then;

    auto operator<=>(const Call&) const = default;
  };
  // The readings of one state are chained, to find those that have been reached already.
  struct Reached {
    Reading reading;
    int32_t previous;
  };

  std::span<const Edge> edges_from(wire::Grammar::State state) const;
  void reach(Reading reading);
  bool expand(Reading reading);
  void enter_calls();
  Readings settle();

  wire::Grammar grammar_;
  std::vector<int32_t> first_edges_;  // by state
  int32_t largest_need_ = 0;
  std::map<Readings, int32_t> frame_indices_;
  std::vector<const Readings*> frames_;
  int64_t frame_bytes_ = 0;
  int64_t work_ = 0;

  std::vector<Reached> reached_;
  std::vector<int32_t> last_reached_;  // by state - kEnd; -1: none
  std::vector<Call> calls_;
};

}  // namespace varve::grammar
