// Sets of strings, as deterministic automata over Unicode code points.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/seam/budget.h"

namespace varve::schema {

inline constexpr char32_t kLastCharacter = 0x10FFFF;

struct CharacterRange {
  char32_t low = 0;
  char32_t high = kLastCharacter;

  auto operator<=>(const CharacterRange&) const = default;
};
// In order, with gaps between them.
using Characters = std::vector<CharacterRange>;

Characters normalised(Characters ranges);
Characters all_but(const Characters& characters);
bool has_character(const Characters& characters, char32_t character);
// `text` is valid UTF-8.
std::u32string code_points(std::string_view text);

struct Automaton {
  static constexpr size_t kMaxStates = 40'000;
  static constexpr size_t kMaxMoves = 100'000;
  static constexpr int32_t kNowhere = -1;

  struct Move {
    CharacterRange on;
    int32_t to = 0;
  };
  struct State {
    bool accepts = false;
    std::vector<Move> moves;  // in order
  };

  int32_t next(int32_t state, char32_t character) const;
  bool accepts(std::string_view text) const;
  bool is_empty() const { return !states[0].accepts && states[0].moves.empty(); }
  // For each state, the length of the shortest way to one that accepts.
  std::vector<int32_t> distances() const;
  void remove_dead_ends();

  std::vector<State> states;  // it starts in the first
};

// Builds the automaton whose states are the keys that can be reached from `start`.
// `visit(key, move)` calls `move(range, next_key)` in the order of the ranges, and returns whether
// the key accepts. Like all that makes an automaton, it gives nothing past the limits or the
// budget.
template <class Key, class Visit>
std::optional<Automaton> explore(Key start, Budget& budget, const Visit& visit) {
  std::map<Key, int32_t> numbers;
  std::vector<const Key*> keys = {&numbers.emplace(std::move(start), 0).first->first};
  Automaton automaton;
  for (size_t all_moves = 0; automaton.states.size() < keys.size();) {
    std::vector<Automaton::Move> moves;
    const auto move = [&](CharacterRange on, const Key& next) {
      budget.work(4);
      const auto [entry, is_new] = numbers.try_emplace(next, static_cast<int32_t>(keys.size()));
      if (is_new) keys.push_back(&entry->first);
      if (!moves.empty() && moves.back().to == entry->second &&
          moves.back().on.high + 1 == on.low) {
        moves.back().on.high = on.high;
      } else {
        moves.push_back({on, entry->second});
      }
    };
    const bool accepts = visit(*keys[automaton.states.size()], move);
    all_moves += moves.size();
    if (!budget.keep(sizeof(Automaton::State) + moves.size() * sizeof moves[0]) ||
        keys.size() > Automaton::kMaxStates || all_moves > Automaton::kMaxMoves) {
      return std::nullopt;
    }
    automaton.states.push_back({accepts, std::move(moves)});
  }
  automaton.remove_dead_ends();
  return automaton;
}

Automaton any_text();
std::optional<Automaton> texts_of_at_least(int64_t length, Budget& budget);
std::optional<Automaton> one_of_texts(const std::vector<std::string_view>& texts, Budget& budget);
std::optional<Automaton> intersection(const Automaton& one, const Automaton& other, Budget& budget);
Automaton complement(Automaton automaton);

}  // namespace varve::schema
