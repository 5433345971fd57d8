// Constrained decoding: says which tokens a grammar allows next. The server compiles the grammar
// (server/grammar/). Here Parser follows it a character at a time, and a Matcher, one for each
// request, walks the vocabulary's TokenTrie, which all requests share, to make the masks.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "engine/generate/grammar/parser.h"
#include "engine/generate/grammar/token_trie.h"

namespace varve::grammar {

// It builds a deterministic automaton lazily, for the parts of the grammar that an answer reaches,
// and keeps a bounded cache of its states' masks.
class Matcher {
 public:
  struct Position {
    Readings readings;    // none after bytes that the grammar does not allow
    std::string partial;  // the first bytes of a character

    bool is_dead() const { return readings.empty(); }
    bool may_end() const { return partial.empty() && Parser::may_end(readings); }
  };

  Matcher(wire::Grammar grammar, TokenTrie& trie);

  Position start();
  Position advance(Position position, std::string_view bytes);
  // The tokens whose bytes can all come next.
  TokenMask allowed_tokens(const Position& position);

 private:
  static constexpr int32_t kUnknown = -1;
  static constexpr int32_t kDead = -2;

  // Where these characters lead.
  struct Move {
    CharacterRange on;
    int32_t to = kDead;
  };
  // Where a group's characters lead.
  struct Spread {
    bool is_known = false;
    bool has_dead = false;
    std::vector<int32_t> nodes;
  };
  struct Node {
    const Readings* readings = nullptr;
    std::array<int32_t, 128> ascii;
    std::vector<Move> beyond_ascii;  // in order
    std::vector<Spread> spreads;     // by group
    TokenMask mask;                  // empty until it is asked for
  };

  int32_t node_of(Readings readings);
  Move learn(int32_t node, char32_t character);
  Move move(int32_t node, char32_t character);
  bool has_move(int32_t node, CharacterRange characters);
  const Spread& spread(int32_t node, int group);
  std::optional<int32_t> longest_allowed(int32_t root, const TokenTrie::Slice& slice);
  void walk(int32_t root, const TokenTrie::Slice& slice, TokenMask& mask);
  TokenMask make_mask(int32_t root);
  TokenMask continuations(int32_t root, const std::string& partial);
  void forget();

  Parser parser_;
  TokenTrie& trie_;
  std::deque<Node> nodes_;
  std::map<Readings, int32_t> node_indices_;
  size_t masks_ = 0;
};

}  // namespace varve::grammar
