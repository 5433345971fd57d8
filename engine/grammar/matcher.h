#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "engine/grammar/token_trie.h"
#include "engine/wire/grammar.h"

namespace varve::grammar {

// A set bit allows its token; the layout is ops::Sample's.
using TokenMask = std::vector<uint32_t>;

inline TokenMask empty_mask(const gguf::Vocabulary& vocabulary) {
  return TokenMask((vocabulary.bytes.size() + 31) / 32);
}
inline void allow(TokenMask& mask, int32_t token) { mask[token / 32] |= 1U << (token % 32); }
inline void forbid(TokenMask& mask, int32_t token) { mask[token / 32] &= ~(1U << (token % 32)); }

// Follows a grammar through an answer's bytes. It makes a deterministic automaton of the parts that
// it meets and remembers their masks, within bounds; no result depends on what it remembers.
class Matcher {
 public:
  // One way to read the bytes so far: a state, and the states to return to.
  struct Reading {
    wire::Grammar::State state = 0;
    int32_t stack = -1;  // into frames_

    auto operator<=>(const Reading&) const = default;
  };
  // Empty after bytes that the grammar does not allow.
  using Position = std::vector<Reading>;

  Matcher(wire::Grammar grammar, TokenTrie& trie);

  Position start();
  Position advance(Position position, std::string_view bytes);
  static bool may_end(const Position& position);
  // The tokens whose bytes can all come next.
  TokenMask allowed_tokens(const Position& position);

 private:
  static constexpr int32_t kUnknown = -1;
  static constexpr int32_t kDead = -2;

  struct Node {
    const Position* position;
    std::array<int32_t, 256> next;  // by byte
  };

  std::span<const wire::Grammar::Edge> edges_from(wire::Grammar::State state) const;
  Position settle(const Position& readings);
  Position step(const Position& position, uint8_t byte);
  int32_t node_of(Position position);
  TokenMask walk_trie(int32_t root);

  wire::Grammar grammar_;
  TokenTrie& trie_;
  // Stacks share their frames. A frame is the reading to go on with when a rule ends.
  std::vector<Reading> frames_;
  std::map<Reading, int32_t> frame_indices_;
  std::vector<Node> nodes_;
  std::map<Position, int32_t> node_indices_;
  std::map<int32_t, TokenMask> masks_;
};

}  // namespace varve::grammar
